import { errors, jwtVerify, type JWTPayload, type JWTVerifyGetKey, type JWTVerifyOptions } from 'jose';
import type { JwtConfig } from '../config/agent.js';
import { perInbox, type Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import { messageOf } from '../support/text.js';
import { KeySet } from './jwks.js';

const ALGORITHMS = ['RS', 'PS', 'ES'].flatMap((family) => ['256', '384', '512'].map((bits) => family + bits));
ALGORITHMS.push('EdDSA', 'Ed25519');

const unauthorized = (reason: string): InboxError => new InboxError('unauthorized', reason);

async function verifySignature(
  jwt: string,
  keys: JWTVerifyGetKey,
  options: JWTVerifyOptions,
): Promise<JWTPayload> {
  try {
    return (await jwtVerify(jwt, keys, options)).payload;
  } catch (error) {
    if (!(error instanceof errors.JWKSMultipleMatchingKeys)) throw error;
    // With no `kid`, any of the agent's keys may be the one.
    for await (const key of error) {
      try {
        return (await jwtVerify(jwt, key, options)).payload;
      } catch (fault) {
        if (!(fault instanceof errors.JWSSignatureVerificationFailed)) throw fault;
      }
    }
    throw new errors.JWSSignatureVerificationFailed();
  }
}

/** By `jwksUrl`. */
const keySets = perInbox(() => new Map<string, KeySet>());

export async function verifyJwt(runtime: Runtime, jwt: string, config: JwtConfig): Promise<JWTPayload> {
  const { jwksUrl, issuer, audience } = config;
  const { jwtSkewMs, jwtMaxAgeMs } = TIMINGS.ingest;
  let keys = keySets(runtime).get(jwksUrl);
  if (!keys) keySets(runtime).set(jwksUrl, (keys = new KeySet(runtime, jwksUrl)));

  const options = { algorithms: ALGORITHMS, issuer, audience, clockTolerance: jwtSkewMs / 1000 };
  const claims = await verifySignature(jwt, keys.find, options).catch((error: unknown) => {
    throw error instanceof InboxError ? error : unauthorized(`The JWT is not valid: ${messageOf(error)}`);
  });

  const isRecent = claims.iat !== undefined && Math.abs(Date.now() - claims.iat * 1000) <= jwtMaxAgeMs;
  if (claims.exp === undefined && !isRecent)
    throw unauthorized('The JWT is not valid: with no "exp", its "iat" must be within 5 minutes');
  return claims;
}
