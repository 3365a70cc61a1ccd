import { once } from 'node:events';
import type { Request, Response } from 'express';
import pTimeout from 'p-timeout';
import { z } from 'zod';
import { noSuchTask } from '../agents/task-refs.js';
import type { Inbox } from '../library/inbox.js';
import { streamFilterSchema, taskStreamSchema } from '../queries/schemas.js';
import type { StreamItem } from '../queries/types.js';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import type { TaskRef } from '../tasks/records.js';
import { queryReader } from './query.js';
import type { Route } from './route.js';
import { TASK } from './routes/tasks.js';

const RETRY = 'retry: 1000\n\n';

/** The answer is text. A client that was told to expect one `Event` would parse all of it as JSON. */
const framesSchema = z.string();

const readFilter = queryReader(streamFilterSchema);
const readTaskOptions = queryReader(taskStreamSchema);

function frame(item: StreamItem | undefined, stringify: (value: unknown) => string): string {
  if (!item) return RETRY;
  const { cursor, event, gap } = item;
  if (gap) return 'event: gap\ndata: {}\n\n';
  return event ? `id: ${cursor}\ndata: ${stringify(event)}\n\n` : `id: ${cursor}\n${RETRY}`;
}

async function* itemsOfAll(
  inbox: Inbox,
  request: Request,
  signal: AbortSignal,
): AsyncGenerator<StreamItem | undefined> {
  const query = readFilter(request.url);
  const lastEventId = request.get('last-event-id');
  try {
    for await (const item of inbox.events.stream({ ...query, cursor: lastEventId || query.cursor, signal }))
      yield item;
  } catch (error) {
    // The query has been validated, so only the cursor can be invalid.
    throw lastEventId && (error as InboxError).code === 'invalid_input'
      ? new InboxError('invalid_input', 'Last-Event-ID: is not one that this stream gave out')
      : error;
  }
}

async function* itemsOfTask(
  inbox: Inbox,
  request: Request,
  signal: AbortSignal,
): AsyncGenerator<StreamItem | undefined> {
  const query = readTaskOptions(request.url);
  const ref = request.params as unknown as TaskRef;
  const lastEventId = request.get('last-event-id');
  if (lastEventId && !/^\d{1,15}$/.test(lastEventId))
    throw new InboxError('invalid_input', "Last-Event-ID: must be an event's seq");
  const task = await inbox.tasks.get(ref, { content: false });
  if (!task) throw noSuchTask(ref.agent);
  if (task.endedAt === undefined) yield undefined;
  const after = lastEventId ? Number(lastEventId) : query.after;
  for await (const event of inbox.tasks.stream(ref, { ...query, after, signal }))
    yield { cursor: String(event.seq), event };
}

/** A route that answers with server-sent events. An item that is undefined only begins the answer. */
export interface StreamRoute extends Omit<Route, 'handle'> {
  mediaType: string;
  /** What an answer of 204 means, if it gives one. */
  whenEmpty?: string;
  items(inbox: Inbox, request: Request, signal: AbortSignal): AsyncIterable<StreamItem | undefined>;
}

export const STREAM_ROUTES: StreamRoute[] = [
  {
    method: 'get',
    path: '/v1/events',
    operationId: 'events.stream',
    right: 'read',
    items: itemsOfAll,
    summary: 'Follow events as server-sent events; resume with the Last-Event-ID header',
    query: streamFilterSchema,
    response: framesSchema,
    mediaType: 'text/event-stream',
  },
  {
    method: 'get',
    path: `${TASK}/stream`,
    operationId: 'tasks.stream',
    right: 'read',
    items: itemsOfTask,
    summary:
      "Follow a task's events from its first, as server-sent events, until it ends; resume with Last-Event-ID",
    query: taskStreamSchema,
    whenEmpty: 'The task has ended, and no event is left',
    response: framesSchema,
    mediaType: 'text/event-stream',
  },
];

/** Serves server-sent events. Resolves to false if it dropped the reader for being slow. */
export async function serveItems(
  items: AsyncIterable<StreamItem | undefined>,
  stringify: (value: unknown) => string,
  response: Response,
  signal: AbortSignal,
): Promise<boolean> {
  const { keepAliveMs, slowTimeoutMs } = TIMINGS.readers;
  const heartbeat = setInterval(() => response.headersSent && response.write(':\n\n'), keepAliveMs);
  const begin = (): unknown =>
    response.headersSent ||
    response.writeHead(200, { 'content-type': 'text/event-stream', 'x-accel-buffering': 'no' });
  try {
    for await (const item of items) {
      begin();
      if (response.write(frame(item, stringify))) continue;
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
