import { createParser, type EventSourceMessage } from 'eventsource-parser';
import { fromLegacyRest } from '../protocol/legacy-rest.js';
import type { Update } from '../protocol/model.js';
import { isObject } from '../support/objects.js';
import { rpcResult, streamedRestError, toUpdate } from './answers.js';
import { CallError } from './errors.js';
import type { FileFilter } from './file-filter.js';
import { tooLarge, type SizeLimit } from './transport.js';
import { jsonOf, succeeded, type Opened } from './http-answer.js';
import type { Route } from './routes.js';

/** The names under which servers send A2A's own events. Most give none. */
const A2A_EVENT_NAME = /^$|message|error|task|status|artifact/i;

export const isStream = (response: Opened): boolean =>
  succeeded(response) && /text\/event-stream/i.test(response.header('content-type') ?? '');

function readEvent(data: string, route: Route, rpcId: string, from: string): Update {
  const json = jsonOf({ bytes: Buffer.from(data) });
  if (route.binding === 'JSONRPC') return toUpdate(rpcResult(json, rpcId, from));
  if (isObject(json) && isObject(json.error)) throw streamedRestError(json.error);
  return toUpdate(route.version === '0.3' ? fromLegacyRest(json) : json);
}

/** Undefined for what only keeps the connection alive: an empty event, or one of another name that is not A2A's. */
function updateIn(
  { event = '', data }: EventSourceMessage,
  route: Route,
  rpcId: string,
  from: string,
): Update | undefined {
  if (/^\s*(\{\s*\}\s*)?$/.test(data)) return undefined;
  try {
    return readEvent(data, route, rpcId, from);
  } catch (error) {
    if (!A2A_EVENT_NAME.test(event) && (error as CallError).code === 'invalid_response') return undefined;
    throw error;
  }
}

/** The updates in a stream of server-sent events. An update that cannot be read ends it, since later chunks would follow a gap. */
export async function* readUpdates(
  response: Opened,
  route: Route,
  rpcId: string,
  limit: SizeLimit,
  filter?: FileFilter,
): AsyncGenerator<Update> {
  const events: EventSourceMessage[] = [];
  let bytesSinceEvent = 0;
  const parser = createParser({
    onEvent: (event) => {
      bytesSinceEvent = 0;
      events.push(event);
    },
    onComment: () => (bytesSinceEvent = 0),
  });
  const decoder = new TextDecoder();
  for await (const chunk of response.body) {
    bytesSinceEvent += chunk.length;
    parser.feed(decoder.decode(filter ? await filter.add(chunk) : chunk, { stream: true }));
    for (const event of events.splice(0)) {
      if (event.data.length > limit.bytes) throw tooLarge(limit);
      const update = updateIn(event, route, rpcId, response.from);
      if (update) yield filter ? await filter.resolve(update) : update;
    }
    if (bytesSinceEvent > limit.bytes) throw tooLarge(limit);
  }
}

/** The answer to a send. If it came as a stream, `update` is its first event and `rest` has the others. */
export interface SendAnswer {
  update: Update;
  rest?: AsyncGenerator<Update>;
}

/** Reads a streamed answer as far as its task, or its direct message. */
export async function firstOf(updates: AsyncGenerator<Update>, from: string): Promise<SendAnswer> {
  let message: Update | undefined;
  for (let next = await updates.next(); !next.done; next = await updates.next()) {
    if (next.value.kind !== 'message') return { update: next.value, rest: updates };
    message = next.value;
    // A message that names a task may only be a greeting, with the task still to come.
    if (message.taskId === undefined) await updates.return(undefined);
  }
  if (message) return { update: message };
  throw new CallError('invalid_response', 'unknown', `${from} ended its stream without an answer`);
}
