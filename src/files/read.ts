import { Readable } from 'node:stream';
import { z } from 'zod';
import { readTaskRef } from '../agents/task-refs.js';
import { sizeOf } from '../protocol/files.js';
import type { Part } from '../protocol/model.js';
import { filesOf, requireWhole, type ResultOptions } from '../tasks/result.js';
import { resultOptionsSchema } from '../queries/schemas.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { sum } from '../support/objects.js';
import { validate } from '../support/validate.js';
import { isListed } from '../tasks/link-rules.js';
import type { TaskRecord, TaskRef } from '../tasks/records.js';

/** A file's bytes. Nothing is opened until you read them, and a fault of the archive is an error of the stream. */
export interface TaskFile extends Readable {
  /** As the agent gave it, so it is not safe as a path. */
  filename?: string;
  mediaType?: string;
  size: number;
}

const WHICH = "must be a file's place in the result, from 0, or the sha256 of a stored part";
const whichSchema = z.union([z.int(WHICH).min(0, WHICH), z.string().regex(/^[\da-f]{64}$/, WHICH)], WHICH);

async function* bytesOf({ store }: Runtime, subject: string, chunks: Part[]): AsyncGenerator<Buffer> {
  for (const { raw = '', stored } of chunks) {
    if (stored) yield* store.files.read(subject, stored.sha256 as string);
    else yield Buffer.from(raw, 'base64');
  }
}

async function notCopied({ store }: Runtime, task: TaskRecord, url: string): Promise<InboxError> {
  const { fileOrigins } = (await store.agents.get(task.agent)) ?? {};
  const advice = isListed(url, fileOrigins)
    ? 'It is copied before the task ends. If fileOrigins was set after that, sync the task.'
    : "To have the inbox copy it, add its origin to the agent's fileOrigins and sync the task.";
  return new InboxError('file_not_copied', `This file is a link, and the inbox has no copy of it. ${advice}`);
}

/** `chunks` is one of the task's `filesOf`. */
export async function openFile(runtime: Runtime, task: TaskRecord, chunks: Part[]): Promise<TaskFile> {
  const { url, stored, filename, mediaType } = chunks[0] as Part;
  if (url !== undefined && !stored) throw await notCopied(runtime, task, url);
  const stream = Readable.from(bytesOf(runtime, readTaskRef(task).subject, chunks), { objectMode: false });
  return Object.assign(stream, { filename, mediaType, size: sum(chunks.map(sizeOf)) });
}

/** A stored part need not be in the result: it may belong to a question, or to an artifact that was replaced. */
async function storedPart(runtime: Runtime, task: TaskRecord, sha256: string): Promise<Part[] | undefined> {
  const file = await runtime.store.files.find(readTaskRef(task).subject, sha256);
  const parts = [...task.artifacts, task.status.message, ...task.history].flatMap(
    (each) => each?.parts ?? [],
  );
  return file && [parts.find(({ stored }) => stored?.sha256 === sha256) ?? { stored: file }];
}

export async function getFile(
  runtime: Runtime,
  ref: TaskRef,
  which: number | string,
  given: ResultOptions = {},
): Promise<TaskFile | undefined> {
  validate(whichSchema, which, 'n');
  const options = validate(resultOptionsSchema, given);
  const task = await runtime.store.subjects.task(readTaskRef(ref).subject);
  if (!task) return undefined;
  // Where content is missing, a file may lack chunks, or have another's number.
  if (typeof which === 'number') requireWhole(task, options);
  const chunks = typeof which === 'number' ? filesOf(task)[which] : await storedPart(runtime, task, which);
  return chunks && openFile(runtime, task, chunks);
}
