import { once } from 'node:events';
import type { Request, Response } from 'express';
import { InboxError } from '../support/errors.js';
import type { Inbox } from '../library/inbox.js';
import { streamFilterSchema } from '../queries/schemas.js';
import type { StreamItem } from '../queries/types.js';
import { withDeadline } from '../support/async.js';
import { queryReader } from './query.js';

/** Keeps proxies from closing a quiet stream. */
const HEARTBEAT_MS = 15_000;
/** A reader that takes nothing for this long is dropped. It can resume where it was. */
const SLOW_READER_MS = 10_000;

const readQuery = queryReader(streamFilterSchema);

function frame({ cursor, event, gap }: StreamItem): string {
  if (gap) return 'event: gap\ndata: {}\n\n';
  return event ? `id: ${cursor}\ndata: ${JSON.stringify(event)}\n\n` : `id: ${cursor}\nretry: 1000\n\n`;
}

/** Serves events as server-sent events. Resolves to false if it dropped the reader for being slow. */
export async function serveEventStream(
  inbox: Inbox,
  request: Request,
  response: Response,
  signal: AbortSignal,
): Promise<boolean> {
  const query = readQuery(request.url);
  const lastEventId = request.get('last-event-id');
  const heartbeat = setInterval(() => response.headersSent && response.write(':\n\n'), HEARTBEAT_MS);
  try {
    for await (const item of inbox.events.stream({ ...query, cursor: lastEventId || query.cursor, signal })) {
      if (!response.headersSent)
        response.writeHead(200, { 'content-type': 'text/event-stream', 'x-accel-buffering': 'no' });
      if (response.write(frame(item))) continue;
      if (!(await withDeadline<unknown>(once(response, 'drain', { signal }), SLOW_READER_MS, () => false))) {
        response.destroy();
        return false;
      }
    }
    response.end();
  } catch (error) {
    // Once the stream has begun, all that can be done is to end it; the reader resumes.
    if (response.headersSent) response.end();
    else if (lastEventId && error instanceof InboxError)
      throw new InboxError(error.code, error.message.replace(/^cursor/, 'Last-Event-ID'));
    else throw error;
  } finally {
    clearInterval(heartbeat);
  }
  return true;
}
