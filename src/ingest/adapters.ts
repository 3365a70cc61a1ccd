import type { IncomingMessage, ServerResponse } from 'node:http';
import { Readable } from 'node:stream';
import type { ReadableStream } from 'node:stream/web';
import { InboxError } from '../support/errors.js';
import { problemAnswer, sendAnswer, type Answer } from '../support/http/problem.js';
import type { WebhookRoutes } from './routes.js';

export type NodeHandler = (
  request: IncomingMessage,
  response: ServerResponse,
  next?: (error?: unknown) => void,
) => void;

const notFound = (): Answer =>
  problemAnswer(
    new InboxError('not_found', 'The inbox takes POST and GET on a path that ends in /webhooks/<id>'),
  );

export function nodeHandler(routes: WebhookRoutes): NodeHandler {
  return (request, response, next) => {
    // A caller with `next` has routes of its own, and strips the prefix that it mounts us at.
    const answering = routes.answer(request.method ?? '', request.url ?? '', request, !next);
    if (!answering) return next ? next() : sendAnswer(response, notFound());
    void answering.then((answer) => response.headersSent || sendAnswer(response, answer));
  };
}

export async function answerFetch(routes: WebhookRoutes, request: Request): Promise<Response> {
  const { pathname, search } = new URL(request.url);
  const stream =
    request.body && !request.bodyUsed ? Readable.fromWeb(request.body as ReadableStream) : Readable.from([]);
  // A sender may leave before its body is read. Reading then finds the stream destroyed.
  stream.on('error', () => undefined);
  const incoming = Object.assign(stream, { headers: Object.fromEntries(request.headers) });
  if (request.bodyUsed) await stream.toArray();
  const { body, ...init } = await (routes.answer(request.method, pathname + search, incoming, true) ??
    notFound());
  // Unlike a socket, the rest of a refused body need not be read for the sender to see our answer.
  stream.pause();
  return new Response(request.method === 'HEAD' ? null : body, init);
}
