import { once } from 'node:events';
import { createServer, IncomingMessage, ServerResponse, type ServerOptions } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Express } from 'express';
import pTimeout from 'p-timeout';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import type { Running } from '../support/running.js';
import { answerUnreadable } from './unreadable-requests.js';

/**
 * Express swaps the prototype of each request and response, which costs more than all else that it does.
 * With classes whose prototypes already are the app's own, the swap changes nothing.
 */
function classesOf(app: Express): ServerOptions {
  class Request extends IncomingMessage {}
  class Response<Incoming extends IncomingMessage> extends ServerResponse<Incoming> {}
  app.request = Object.setPrototypeOf(Request.prototype, app.request) as Express['request'];
  app.response = Object.setPrototypeOf(Response.prototype, app.response) as Express['response'];
  return { IncomingMessage: Request, ServerResponse: Response as typeof ServerResponse };
}

export class PortUnavailableError extends InboxError {}

function listenError({ code }: NodeJS.ErrnoException, host: string, port: number): InboxError {
  return code === 'EADDRINUSE' || code === 'EACCES'
    ? new PortUnavailableError(
        'invalid_setting',
        `PORT must be a free port that this user may open; ${port} gave ${code}`,
      )
    : new InboxError('invalid_setting', `HOST must be an address of this machine; ${host} gave ${code}`);
}

interface Listening extends Running {
  port: number;
  /** Open requests get some seconds to end, unless `drain` is false. */
  stop(options?: { drain: boolean }): Promise<void>;
}

export async function listen(app: Express, host: string, port: number): Promise<Listening> {
  const server = createServer(
    {
      ...classesOf(app),
      // Longer than a load balancer's 60 s, or it would send a push into a connection that we are closing.
      keepAliveTimeout: 65_000,
      headersTimeout: 10_000,
      requestTimeout: 30_000,
      connectionsCheckingInterval: 2000,
    },
    app,
  ).on('clientError', answerUnreadable);
  await once(server.listen({ host, port, backlog: 4096 }), 'listening').catch(
    (error: NodeJS.ErrnoException) => {
      throw listenError(error, host, port);
    },
  );

  return {
    port: (server.address() as AddressInfo).port,
    stop: async ({ drain } = { drain: true }) => {
      server.prependListener('request', (_request, response) => response.setHeader('connection', 'close'));
      const closed = once(server.close(), 'close');
      if (!drain) server.closeAllConnections();
      const sweeping = setInterval(() => server.closeIdleConnections(), 50);
      await pTimeout(closed, {
        milliseconds: TIMINGS.process.drainTimeoutMs,
        fallback: () => server.closeAllConnections(),
      });
      clearInterval(sweeping);
    },
  };
}
