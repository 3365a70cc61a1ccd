import { Router, type Request, type RequestHandler, type Response } from 'express';
import { z } from 'zod';
import type { Logger } from '../config/options.js';
import type { TaskFile } from '../files/read.js';
import type { Inbox } from '../library/inbox.js';
import { readJson } from '../protocol/json.js';
import { InboxError } from '../support/errors.js';
import { BodyReader } from '../support/http/body.js';
import { validate } from '../support/validate.js';
import { requireToken } from './auth.js';
import { framesOfAll, framesOfTask, serveFrames } from './event-stream.js';
import { openApiDocument } from './openapi.js';
import { queryReader } from './query.js';
import type { Route } from './route.js';
import { ROUTES } from './routes/index.js';
import { TASK } from './routes/tasks.js';
import { sendFile } from './send-file.js';

interface ApiOptions {
  token: string;
  maxBodyBytes: number;
  log: Logger;
  /** Ends the calls that would otherwise go on: streams and waits. */
  stopping: AbortSignal;
}

const NOTHING = z.strictObject({});

function callSignal(response: Response, stopping: AbortSignal): AbortSignal {
  const controller = new AbortController();
  const abort = (): void => controller.abort();
  stopping.addEventListener('abort', abort);
  response.on('close', () => {
    stopping.removeEventListener('abort', abort);
    abort();
  });
  return controller.signal;
}

export function createApiRouter(inbox: Inbox, { token, maxBodyBytes, log, stopping }: ApiOptions): Router {
  const bodies = new BodyReader(maxBodyBytes, 'invalid_input');
  const readBody = (request: Request): Promise<unknown> =>
    bodies.read(request, ({ bytes }) => (bytes.length === 0 ? undefined : readJson(bytes, 'invalid_input')));

  const handlerFor = (route: Route): RequestHandler => {
    let readQuery: ReturnType<typeof queryReader> | undefined;
    // Such as "agent", from `agents.get`.
    const resource = route.operationId.split('.')[0]?.slice(0, -1);
    return async (request, response) => {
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
        signal: callSignal(response, stopping),
      });
      if (!route.response) response.status(204).end();
      else if (route.mediaType) await sendFile(result as TaskFile, response, log);
      else if (result !== undefined) response.status(route.status ?? 200).json(result);
      else throw new InboxError('not_found', `There is no such ${resource}`);
    };
  };

  const router = Router();
  let document: object | undefined;
  router.get('/openapi.json', (_request, response) => void response.json((document ??= openApiDocument())));
  router.use('/v1', requireToken([token], 'INBOX_API_TOKEN'), (_request, response, next) => {
    response.set({ 'cache-control': 'no-store', 'x-content-type-options': 'nosniff' });
    next();
  });
  for (const route of ROUTES) router[route.method](route.path, handlerFor(route));
  const streams = { '/v1/events': framesOfAll, [`${TASK}/stream`]: framesOfTask };
  for (const [path, framesOf] of Object.entries(streams)) {
    router.get(path, async (request, response) => {
      const signal = callSignal(response, stopping);
      const keptUp = await serveFrames(framesOf(inbox, request, signal), response, signal);
      if (!keptUp) log.warn({}, 'Dropped a slow reader of the event stream');
    });
  }
  return router;
}
