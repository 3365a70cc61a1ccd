import {
  createRemoteJWKSet,
  errors,
  jwtVerify,
  type JWTPayload,
  type JWTVerifyGetKey,
  type JWTVerifyOptions,
} from 'jose';
import type { JwtConfig } from '../agents/types.js';
import { InboxError } from '../errors.js';
import { messageOf } from '../support/text.js';

const ALGORITHMS = ['RS', 'PS', 'ES'].flatMap((family) => ['256', '384', '512'].map((bits) => family + bits));
ALGORITHMS.push('EdDSA', 'Ed25519');

/** How old a JWT with no `exp` may be. */
const MAX_AGE_SECONDS = 300;
/** An agent whose clock runs a little ahead would otherwise lose every push to `nbf`. */
const CLOCK_SKEW_SECONDS = 2;
/** A `kid` that we do not know refetches the keys, at most this often. */
const REFETCH_MS = 1000;

export const unauthorized = (reason: string): InboxError => new InboxError('unauthorized', reason);

const isKeyChoice = (error: unknown): boolean =>
  error instanceof errors.JWKSNoMatchingKey || error instanceof errors.JWKSMultipleMatchingKeys;

/** Tells "the keys cannot be had", which is our problem, from "no such key", which is the sender's. */
function remoteKeys(jwksUrl: string): JWTVerifyGetKey {
  const remote = createRemoteJWKSet(new URL(jwksUrl), {
    cooldownDuration: REFETCH_MS,
    timeoutDuration: 1500,
  });
  let failure: { error: InboxError; until: number } | undefined;
  return async (header, token) => {
    const known = remote.fresh && remote.jwks()?.keys.some(({ kid }) => kid === header.kid);
    if (failure && performance.now() < failure.until && !known) throw failure.error;
    try {
      return await remote(header, token);
    } catch (error) {
      if (isKeyChoice(error)) throw error;
      const unavailable = new InboxError(
        'keys_unavailable',
        `The agent's jwksUrl gave no keys: ${messageOf(error)}`,
      );
      failure = { error: unavailable, until: performance.now() + REFETCH_MS };
      throw unavailable;
    }
  };
}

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
      const verified = await jwtVerify(jwt, key, options).catch(() => undefined);
      if (verified) return verified.payload;
    }
    throw new errors.JWSSignatureVerificationFailed();
  }
}

export class JwtVerifier {
  readonly #keys = new Map<string, JWTVerifyGetKey>();

  async verify(jwt: string, { jwksUrl, issuer, audience }: JwtConfig): Promise<JWTPayload> {
    let keys = this.#keys.get(jwksUrl);
    if (!keys) this.#keys.set(jwksUrl, (keys = remoteKeys(jwksUrl)));

    const options = { algorithms: ALGORITHMS, issuer, audience, clockTolerance: CLOCK_SKEW_SECONDS };
    const claims = await verifySignature(jwt, keys, options).catch((error: unknown) => {
      throw error instanceof InboxError ? error : unauthorized(`The JWT is not valid: ${messageOf(error)}`);
    });

    const now = Date.now() / 1000;
    if (claims.exp !== undefined && claims.exp <= now)
      throw unauthorized('The JWT is not valid: it has expired');
    if (claims.exp === undefined && !(Math.abs(now - (claims.iat ?? NaN)) <= MAX_AGE_SECONDS)) {
      throw unauthorized('The JWT is not valid: with no "exp", its "iat" must be within 5 minutes');
    }
    return claims;
  }
}
