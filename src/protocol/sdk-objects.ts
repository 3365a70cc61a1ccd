// The official SDK keeps a part's content as `{ $case, value }` in memory, a form that never goes over the wire.
import { compact, isObject } from '../support/objects.js';
import { validate } from '../support/validate.js';
import { messageSchema } from './content.js';
import type { Message, SnapshotUpdate } from './model.js';
import { parseUpdate } from './parse.js';

/** An SDK's part in the JSON form of A2A 1.0. Any other value stays as it is. */
export function fromSdkPart(part: unknown): unknown {
  if (!isObject(part) || !isObject(part.content) || typeof part.content.$case !== 'string') return part;
  const { content, filename, mediaType, ...rest } = part;
  const { $case, value = null } = content;
  return compact({
    [$case as string]: value instanceof Uint8Array ? Buffer.from(value).toString('base64') : value,
    filename: filename || undefined,
    mediaType: mediaType || undefined,
    ...rest,
  });
}

const mapList = (list: unknown, convert: (item: unknown) => unknown): unknown =>
  Array.isArray(list) ? list.map(convert) : list;

/** A message or an artifact, with its parts in JSON form. */
const withJsonParts = (holder: unknown): unknown =>
  isObject(holder) ? { ...holder, parts: mapList(holder.parts, fromSdkPart) } : holder;

export const readSdkMessage = (message: unknown): Message =>
  validate(messageSchema, withJsonParts(message), 'message');

/** Reads a task of either generation of the SDK, or the JSON of one. */
export function readSdkTask(task: Record<string, unknown>): SnapshotUpdate {
  const status = isObject(task.status) ? task.status : {};
  return parseUpdate({
    task: {
      ...task,
      status: { ...status, message: withJsonParts(status.message) },
      artifacts: mapList(task.artifacts, withJsonParts),
      history: mapList(task.history, withJsonParts),
    },
  }) as SnapshotUpdate;
}
