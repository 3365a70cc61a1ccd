import { isObject } from '../support/objects.js';
import { requiredId, tidy } from './fields.js';
import { readJson } from './json.js';

/** The fields that can wrap an update, outermost first. */
const WRAPPERS = [
  ['result', 'params'],
  ['task', 'statusUpdate', 'artifactUpdate', 'message'],
];

/** The id of the task that a push is about, even if the rest of it is malformed. Undefined if it names none. */
export function taskNamedIn(bytes: Buffer): string | undefined {
  let body: unknown;
  try {
    body = tidy(readJson(bytes, 'invalid_notification'));
  } catch {
    return undefined;
  }
  for (const fields of WRAPPERS) {
    const outer = body;
    if (!isObject(outer) || outer.taskId !== undefined) break;
    body = tidy(fields.map((field) => outer[field]).find(isObject) ?? outer);
  }
  if (!isObject(body)) return undefined;
  // The `id` of a JSON-RPC envelope is not a task's.
  return requiredId.safeParse(body.taskId ?? (body.jsonrpc === undefined ? body.id : undefined)).data;
}
