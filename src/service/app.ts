import express, { type ErrorRequestHandler, type Express } from 'express';
import pTimeout from 'p-timeout';
import { requireToken } from '../api/auth.js';
import { authenticated } from '../api/callers/resolve.js';
import { createApiRouter } from '../api/router.js';
import { faultReporter } from '../config/logger.js';
import type { Inbox } from '../library/inbox.js';
import { unavailable } from '../redis/connection/faults.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import { asInboxError, problemAnswer, sendAnswer } from '../support/http/problem.js';
import { truncate } from '../support/text.js';
import { createConsoleRouter } from './console.js';

export const ROLES = ['ingest', 'api', 'worker'] as const;
export type Role = (typeof ROLES)[number];

interface AppOptions {
  roles: readonly Role[];
  /** Needed by the `api` role. */
  apiToken?: string;
  isStarted: () => boolean;
  stopping: AbortSignal;
}

/** The API alone stays ready on a Redis that is full, since erasing tasks is a way to make room. */
async function checkRedis({ store, intake }: Runtime, roles: readonly Role[]): Promise<void> {
  if (roles.every((role) => role === 'api')) return store.db.ping();
  await store.server.pingWrite();
  if (!(await intake.hasRoom()))
    throw new InboxError('overloaded', 'Redis is too close to its maxmemory to take any news');
}

/** The routes of one process, by its roles. */
export function createApp(
  runtime: Runtime,
  inbox: Inbox,
  { roles, apiToken, isStarted, stopping }: AppOptions,
): Express {
  const { settings, log } = runtime;
  const app = express().disable('x-powered-by').disable('etag');
  if (roles.includes('ingest')) app.use(inbox.router());

  app.get('/healthz', (_request, response) => void response.json({ status: 'alive' }));
  app.get('/readyz', async (_request, response) => {
    await pTimeout(checkRedis(runtime, roles), {
      milliseconds: TIMINGS.redis.briefTimeoutMs,
      message: unavailable('it did not answer in time'),
    });
    if (stopping.aborted) throw new InboxError('closed', 'The process is stopping');
    if (!isStarted()) throw new InboxError('workers_unavailable', 'The process is still starting');
    response.json({ status: 'ready' });
  });
  app.get(
    '/metrics',
    requireToken([apiToken, settings.metricsToken], 'INBOX_API_TOKEN or INBOX_METRICS_TOKEN'),
    async (_request, response) => {
      response.type(runtime.metrics.registry.contentType).send(await inbox.metrics());
    },
  );

  if (roles.includes('api')) {
    app.use('/console', createConsoleRouter());
    app.use(createApiRouter(runtime, { token: apiToken as string, stopping }));
  }

  app.use(({ method, path }) => {
    throw new InboxError(
      'not_found',
      `There is no route ${method} ${truncate(path, 200)} (this process's roles: ${roles.join(', ')})`,
    );
  });
  const report = faultReporter(log, 'A request failed');
  const answerError: ErrorRequestHandler = (error, _request, response, _next) => {
    const badPath =
      error instanceof URIError && new InboxError('invalid_input', 'path: has a malformed percent-escape');
    const problem = badPath || asInboxError(error, report);
    if (response.headersSent) response.destroy();
    else sendAnswer(response, problemAnswer(problem, authenticated(response).session?.stringify));
  };
  return app.use(answerError);
}
