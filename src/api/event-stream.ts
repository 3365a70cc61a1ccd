import { once } from 'node:events';
import type { Request, Response } from 'express';
import pTimeout from 'p-timeout';
import { noSuchTask } from '../agents/task-refs.js';
import type { Inbox } from '../library/inbox.js';
import { streamFilterSchema, taskStreamSchema } from '../queries/schemas.js';
import type { StreamItem } from '../queries/types.js';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import type { TaskRef } from '../tasks/records.js';
import { queryReader } from './query.js';

const RETRY = 'retry: 1000\n\n';

const readFilter = queryReader(streamFilterSchema);
const readTaskOptions = queryReader(taskStreamSchema);

function frame({ cursor, event, gap }: StreamItem): string {
  if (gap) return 'event: gap\ndata: {}\n\n';
  return event ? `id: ${cursor}\ndata: ${JSON.stringify(event)}\n\n` : `id: ${cursor}\n${RETRY}`;
}

export async function* framesOfAll(
  inbox: Inbox,
  request: Request,
  signal: AbortSignal,
): AsyncGenerator<string> {
  const query = readFilter(request.url);
  const lastEventId = request.get('last-event-id');
  try {
    for await (const item of inbox.events.stream({ ...query, cursor: lastEventId || query.cursor, signal }))
      yield frame(item);
  } catch (error) {
    // The query has been validated, so only the cursor can be invalid.
    throw lastEventId && (error as InboxError).code === 'invalid_input'
      ? new InboxError('invalid_input', 'Last-Event-ID: is not one that this stream gave out')
      : error;
  }
}

export async function* framesOfTask(
  inbox: Inbox,
  request: Request,
  signal: AbortSignal,
): AsyncGenerator<string> {
  const query = readTaskOptions(request.url);
  const ref = request.params as unknown as TaskRef;
  const lastEventId = request.get('last-event-id');
  if (lastEventId && !/^\d{1,15}$/.test(lastEventId))
    throw new InboxError('invalid_input', "Last-Event-ID: must be an event's seq");
  const task = await inbox.tasks.get(ref, { content: false });
  if (!task) throw noSuchTask(ref.agent);
  if (task.endedAt === undefined) yield RETRY;
  const after = lastEventId ? Number(lastEventId) : query.after;
  for await (const event of inbox.tasks.stream(ref, { ...query, after, signal }))
    yield frame({ cursor: String(event.seq), event });
}

/** Serves server-sent events. Resolves to false if it dropped the reader for being slow. */
export async function serveFrames(
  frames: AsyncIterable<string>,
  response: Response,
  signal: AbortSignal,
): Promise<boolean> {
  const { keepAliveMs, slowTimeoutMs } = TIMINGS.readers;
  const heartbeat = setInterval(() => response.headersSent && response.write(':\n\n'), keepAliveMs);
  const begin = (): unknown =>
    response.headersSent ||
    response.writeHead(200, { 'content-type': 'text/event-stream', 'x-accel-buffering': 'no' });
  try {
    for await (const text of frames) {
      begin();
      if (response.write(text)) continue;
      const drained = once(response, 'drain', { signal });
      if (!(await pTimeout(drained, { milliseconds: slowTimeoutMs, message: false }))) {
        response.destroy();
        return false;
      }
    }
    // A 204 tells a browser that there will be no more, so that it does not connect again.
    if (signal.aborted) begin();
    else if (!response.headersSent) response.status(204);
    response.end();
  } catch (error) {
    // Once the stream has begun, all that can be done is to end it; the reader resumes.
    if (!response.headersSent) throw error;
    response.end();
  } finally {
    clearInterval(heartbeat);
  }
  return true;
}
