import type { RequestHandler } from 'express';
import { bearerToken, hashToken, tokenMatches } from '../config/secrets.js';
import { InboxError } from '../support/errors.js';

/** Lets a request through if it bears one of the tokens. `settings` names them for the error. */
export function requireToken(tokens: (string | undefined)[], settings: string): RequestHandler {
  const hashes = tokens.filter((token) => token !== undefined).map(hashToken);
  return (request, _response, next) => {
    const given = bearerToken(request.headers.authorization);
    if (given !== undefined && hashes.some((hash) => tokenMatches(given, hash))) return next();
    throw new InboxError('unauthorized', `Authorization: must be "Bearer" and the value of ${settings}`);
  };
}
