// The one place where a call of `/v1` gets its caller.
import cors from 'cors';
import type { Request, RequestHandler, Response } from 'express';
import { LRUCache } from 'lru-cache';
import { keyForToken, ROOT } from '../../access/keys.js';
import type { KeyRecord } from '../../access/types.js';
import { bearerToken, hashToken, tokenMatches } from '../../config/secrets.js';
import type { Runtime } from '../../runtime.js';
import { InboxError } from '../../support/errors.js';
import { CallerSession } from './session.js';

/** Where a browser puts its key for an `EventSource`, a link or an image, which can have no headers. */
const QUERY_NAME = 'access_token';

/** The same for every cause, so that nobody learns whether a key has ever been valid. */
const unauthorized = (): InboxError =>
  new InboxError(
    'unauthorized',
    'Authorization: must be "Bearer" and a valid key, or the value of INBOX_API_TOKEN',
  );

export interface Authenticated {
  session: CallerSession;
  /** Throws if the key has been revoked or has expired since. Absent for the root key. */
  recheck?: () => Promise<void>;
}

export const authenticated = (response: Response): Authenticated => response.locals as Authenticated;

/** Takes it out of the URL, so that no route sees it. */
function takeQueryToken(request: Request): string | undefined {
  const [path, search] = request.url.split(/\?(.*)/s);
  const query = new URLSearchParams(search);
  const token = query.get(QUERY_NAME);
  if (token === null) return undefined;
  query.delete(QUERY_NAME);
  request.url = `${path}?${query.toString()}`;
  return token;
}

/** The key is no cookie, so any origin may try one. */
export const allowAnyOrigin: RequestHandler = cors({
  methods: ['GET', 'POST'],
  exposedHeaders: ['content-disposition', 'retry-after'],
  maxAge: 600,
});

export function resolveCaller(runtime: Runtime, rootToken: string): RequestHandler {
  const rootHash = hashToken(rootToken);
  const root = new CallerSession(runtime, ROOT);
  // A key never changes, so its session can be kept. Whether the key still holds is checked at each call.
  const sessions = new LRUCache<string, CallerSession, KeyRecord>({
    max: 1000,
    memoMethod: (_id, _stale, { context }) => new CallerSession(runtime, context),
  });

  return async (request, response, next) => {
    response.set({ 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' });
    const inQuery = takeQueryToken(request);
    const token = inQuery ?? bearerToken(request.headers.authorization) ?? '';
    if (inQuery === undefined && tokenMatches(token, rootHash)) {
      Object.assign(response.locals, { session: root } satisfies Authenticated);
      return next();
    }
    const key = await keyForToken(runtime, token);
    // URLs end up in logs, so only a short-lived key for one task may be in one.
    const mayBeInQuery = key?.task !== undefined && /^(GET|HEAD)$/.test(request.method);
    if (!key || (inQuery !== undefined && !mayBeInQuery)) {
      // A page must be able to read that its key has expired.
      response.set('access-control-allow-origin', '*');
      throw unauthorized();
    }
    const recheck = async (): Promise<void> => {
      if (!(await keyForToken(runtime, token))) throw unauthorized();
    };
    Object.assign(response.locals, {
      session: sessions.memo(key.id, { context: key }),
      recheck,
    } satisfies Authenticated);
    return key.task ? allowAnyOrigin(request, response, next) : next();
  };
}
