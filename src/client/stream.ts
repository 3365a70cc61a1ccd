import { createParser } from 'eventsource-parser';
import { fromLegacyRest } from '../protocol/legacy-rest.js';
import type { Update } from '../protocol/model.js';
import { isObject } from '../support/objects.js';
import { jsonOf, rpcResult, toUpdate } from './answers.js';
import { tooLarge, type Opened } from './exchange.js';
import type { Route } from './routes.js';

function readEvent(data: string, route: Route, rpcId: string, from: string): Update {
  const json = jsonOf({ bytes: Buffer.from(data) });
  // An error in a stream has the same form on both bindings.
  if (route.binding === 'JSONRPC' || (isObject(json) && isObject(json.error)))
    return toUpdate(rpcResult(json, rpcId, from));
  return toUpdate(route.version === '0.3' ? fromLegacyRest(json) : json);
}

/** The updates in a stream of server-sent events. An event that cannot be read ends it, since later chunks would follow a gap. */
export async function* readUpdates(
  response: Opened,
  route: Route,
  rpcId: string,
  maxBytes: number,
): AsyncGenerator<Update> {
  const events: string[] = [];
  let bytesSinceEvent = 0;
  const parser = createParser({
    onEvent: ({ data }) => {
      bytesSinceEvent = 0;
      events.push(data);
    },
    onComment: () => (bytesSinceEvent = 0),
  });
  const decoder = new TextDecoder();
  for await (const chunk of response.body) {
    bytesSinceEvent += chunk.length;
    parser.feed(decoder.decode(chunk, { stream: true }));
    for (const data of events.splice(0)) {
      if (data.length > maxBytes) throw tooLarge(maxBytes);
      if (data.trim() !== '') yield readEvent(data, route, rpcId, response.from);
    }
    if (bytesSinceEvent > maxBytes) throw tooLarge(maxBytes);
  }
}
