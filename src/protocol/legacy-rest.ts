// HTTP+JSON on A2A 0.3 uses the JSON form of that version's protobuf: a message's parts are its `content`,
// and a data part wraps its value once more.
import { compact, isObject } from '../support/objects.js';
import { tidy } from './fields.js';

const eachOf = (list: unknown, convert: (item: unknown) => unknown): unknown =>
  Array.isArray(list) ? list.map(convert) : list;

function toPart(part: unknown): unknown {
  return isObject(part) && part.kind === undefined && isObject(part.data)
    ? { ...part, data: part.data.data ?? {} }
    : part;
}

const NESTED = ['task', 'message', 'status', 'statusUpdate', 'artifact', 'artifactUpdate'];

/** The same body in the form that `parseUpdate` reads. It never descends into `data` or `metadata`. */
export function fromLegacyRest(value: unknown): unknown {
  const node = tidy(value);
  if (!isObject(node)) return node;
  const converted: Record<string, unknown> = {
    ...node,
    parts: eachOf(node.parts ?? node.content, toPart),
    history: eachOf(node.history, fromLegacyRest),
    artifacts: eachOf(node.artifacts, fromLegacyRest),
  };
  for (const field of NESTED) converted[field] = fromLegacyRest(node[field]);
  return compact(converted);
}
