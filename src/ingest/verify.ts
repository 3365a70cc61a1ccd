import { hash, timingSafeEqual } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import type { JWTPayload } from 'jose';
import { publicUrlOf, webhookUrl } from '../agents/webhooks.js';
import type { JwtConfig } from '../config/agent.js';
import { bearerToken, tokenMatches } from '../config/secrets.js';
import type { Update } from '../protocol/model.js';
import type { StoredWebhook } from '../redis/stores/webhooks.js';
import type { Runtime } from '../runtime.js';
import { lazily } from '../support/async.js';
import { InboxError } from '../support/errors.js';
import { PARSER_ADVICE, type Body } from '../support/http/body.js';

const loadJwt = lazily(() => import('./jwt.js'));

const TOKEN_HEADERS = ['x-a2a-notification-token', 'a2a-notification-token'];

const unauthorized = (reason: string): InboxError => new InboxError('unauthorized', reason);

/** A wrong token and an unknown webhook get the same answer, so that ids cannot be probed. Only the operator learns `reason`. */
export class WrongCredentials extends InboxError {
  constructor(
    readonly reason: string,
    readonly revoked?: { id: string; agent: string },
  ) {
    super('unauthorized', 'The webhook is unknown or revoked, or the token is wrong');
  }
}

type StoredToken = StoredWebhook['tokens'][number];

/** The tokens that have matched a hash, for as long as their webhook is cached. Comparing is cheaper than hashing. */
const matched = new WeakMap<StoredToken, Buffer>();

function isToken(token: string, stored: StoredToken): boolean {
  const given = Buffer.from(token);
  const known = matched.get(stored);
  if (known?.length === given.length) return timingSafeEqual(known, given);
  if (!tokenMatches(token, stored.hash)) return false;
  matched.set(stored, given);
  return true;
}

function requireToken(webhook: StoredWebhook, token: string): void {
  const known = webhook.tokens.find((stored) => isToken(token, stored));
  if (!known) throw new WrongCredentials('The token is wrong');
  if ((known.expiresAt ?? Infinity) <= Date.now())
    throw new WrongCredentials('The token has been replaced by a rotation, and its overlap is over');
}

/** Checks all that can be checked before the body is read. Only a JWT takes time, and the promise has its claims. */
export function verifyCredentials(
  runtime: Runtime,
  headers: IncomingHttpHeaders,
  webhook: StoredWebhook,
  jwt: JwtConfig | undefined,
): Promise<JWTPayload> | undefined {
  const { verifyBy } = webhook;
  if (verifyBy && !(verifyBy === 'jwt' ? jwt : runtime.verify))
    throw new WrongCredentials(
      `The webhook is verified by ${verifyBy}, but ${verifyBy === 'jwt' ? 'its agent has no jwt' : 'this process has no verify function'}`,
    );
  const tokens = verifyBy ? [] : TOKEN_HEADERS.map((name) => headers[name]).filter(Boolean);
  for (const token of tokens) requireToken(webhook, String(token));
  const bearer = bearerToken(headers.authorization);

  if (!jwt) {
    if (tokens.length > 0 || verifyBy === 'hook') return undefined;
    if (bearer === undefined) {
      throw unauthorized(
        'No token was sent in X-A2A-Notification-Token, A2A-Notification-Token or Authorization: Bearer',
      );
    }
    requireToken(webhook, bearer);
    return undefined;
  }

  if (bearer === undefined) throw unauthorized('No JWT was sent in Authorization: Bearer');
  // With no token, only the audience shows that the JWT is not one for another of the agent's customers.
  const isForUrl = jwt.audienceIsWebhook || (verifyBy === 'jwt' && jwt.audience === undefined);
  if (tokens.length === 0 && !verifyBy && !isForUrl && jwt.audience === undefined && !jwt.withoutToken) {
    throw unauthorized(
      "No token was sent beside the JWT, and the agent's jwt has neither audience nor withoutToken",
    );
  }
  return loadJwt().then(async ({ verifyJwt }) => {
    const audience = isForUrl
      ? webhookUrl(webhook.publicUrl ?? (await publicUrlOf(runtime)), webhook.id)
      : jwt.audience;
    return verifyJwt(runtime, bearer, { ...jwt, audience });
  });
}

/** A signature fails for no fault of the sender's if the body has been parsed and written again. */
export function badSignature(reason: string, { isRebuilt }: Body): InboxError {
  return unauthorized(isRebuilt ? `${reason}. ${PARSER_ADVICE}` : reason);
}

export function verifyBodyHash({ request_body_sha256: claimed }: JWTPayload, body: Body): void {
  if (claimed === undefined) return;
  // A sender may hash before or after it compresses.
  const matches = (bytes: Buffer): boolean =>
    typeof claimed === 'string' && hash('sha256', bytes) === claimed.toLowerCase();
  if (!matches(body.sent) && !matches(body.bytes))
    throw badSignature("The JWT's request_body_sha256 is not the body's", body);
}

export function verifyTaskClaim({ taskId }: JWTPayload, update: Update): void {
  if (taskId !== undefined && taskId !== update.taskId)
    throw unauthorized("The JWT's taskId is not the body's");
}

/** The sender's own id for a push. A `jti` counts only if its JWT is tied to this body. */
export function pushIdOf(headers: IncomingHttpHeaders, claims: JWTPayload | undefined): string | undefined {
  const id =
    headers['idempotency-key'] ||
    headers['webhook-id'] ||
    (claims?.request_body_sha256 !== undefined && claims.jti);
  return id ? String(id) : undefined;
}
