import { Router, type Request, type RequestHandler, type Response } from 'express';
import { z } from 'zod';
import type { TaskFile } from '../files/read.js';
import { readJson } from '../protocol/json.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import { BodyReader } from '../support/http/body.js';
import { validate } from '../support/validate.js';
import { allowAnyOrigin, authenticated, resolveCaller } from './callers/resolve.js';
import { serveItems, STREAM_ROUTES } from './event-stream.js';
import { openApiDocument } from './openapi.js';
import { queryReader } from './query.js';
import type { Route } from './route.js';
import { ROUTES } from './routes/index.js';
import { sendFile } from './send-file.js';

interface ApiOptions {
  /** The root key. */
  token: string;
  /** Ends the calls that would otherwise go on: streams and waits. */
  stopping: AbortSignal;
}

const NOTHING = z.strictObject({});

/** Aborts when the caller leaves, the service stops, or the caller's key no longer holds. */
function callSignal(response: Response, stopping: AbortSignal): AbortSignal {
  const controller = new AbortController();
  const abort = (): void => controller.abort();
  const { recheck } = authenticated(response);
  const cutOff = (): void => {
    abort();
    // A download does not look at the signal.
    if (response.headersSent) response.destroy();
  };
  const timer = recheck && setInterval(() => void recheck().catch(cutOff), TIMINGS.keys.recheckMs);
  stopping.addEventListener('abort', abort);
  response.on('close', () => {
    clearInterval(timer);
    stopping.removeEventListener('abort', abort);
    abort();
  });
  return controller.signal;
}

export function createApiRouter(runtime: Runtime, { token, stopping }: ApiOptions): Router {
  const { log, settings } = runtime;
  const bodies = new BodyReader(settings.maxBodyBytes, 'invalid_input');
  const readBody = (request: Request): Promise<unknown> =>
    bodies.read(request, ({ bytes }) => (bytes.length === 0 ? undefined : readJson(bytes, 'invalid_input')));

  const handlerFor = (route: Route): RequestHandler => {
    let readQuery: ReturnType<typeof queryReader> | undefined;
    // Such as "agent", from `agents.get`.
    const resource = route.operationId.split('.')[0]?.slice(0, -1);
    return async (request, response) => {
      const { session, recheck } = authenticated(response);
      const inbox = session.inboxFor(route);
      const signal = callSignal(response, stopping);
      const query = (readQuery ??= queryReader(route.query ?? NOTHING))(request.url);
      const sent = await readBody(request);
      const result = await route.handle(inbox, {
        params: request.params,
        query,
        body: validate(route.body ?? NOTHING, sent === undefined ? {} : sent),
        bodyless: sent === undefined,
        // The header's own standard puts its value in quotes.
        idempotencyKey: request.get('idempotency-key')?.replace(/^"(.*)"$/, '$1') || undefined,
        traceparent: request.get('traceparent'),
        caller: session.caller,
        signal,
      });
      if (signal.aborted) await recheck?.();
      if (!route.response) response.status(204).end();
      else if (route.mediaType) await sendFile(result as TaskFile, response, runtime.log);
      else if (result !== undefined)
        response
          .status(route.status ?? 200)
          .type('json')
          .send(session.stringify(result));
      else throw new InboxError('not_found', `There is no such ${resource}`);
    };
  };

  const router = Router();
  let document: object | undefined;
  router.get('/openapi.json', (_request, response) => void response.json((document ??= openApiDocument())));
  // A browser asks first, without its key. Only the answers to a key for one task can then be read.
  router.options('/v1/{*path}', allowAnyOrigin);
  router.use('/v1', resolveCaller(runtime, token));
  for (const route of ROUTES) router[route.method](route.path, handlerFor(route));
  for (const route of STREAM_ROUTES) {
    router.get(route.path, async (request, response) => {
      const { session } = authenticated(response);
      const signal = callSignal(response, stopping);
      const items = route.items(session.inboxFor(route), request, signal);
      const keptUp = await serveItems(items, session.stringify, response, signal);
      if (!keptUp) log.warn({}, 'Dropped a slow reader of the event stream');
    });
  }
  return router;
}
