import { z } from 'zod';
import { readTaskRef, requireTask } from '../agents/task-refs.js';
import type { Store } from '../redis/store.js';
import { entrySchema, idInEntry, indexEntry } from '../redis/stores/indexes.js';
import { readEvents } from '../redis/stores/subjects/listing.js';
import type { IndexPage } from '../redis/stores/subjects/task-index.js';
import type { Runtime } from '../runtime.js';
import { progressOf } from '../subscribers/progress.js';
import type { DeliveryProgress } from '../subscribers/types.js';
import { InboxError } from '../support/errors.js';
import {
  decodeCursor,
  encodeCursor,
  limitOf,
  MAX_PAGE_BYTES,
  pageInMemory,
  type Page,
  type PageOptions,
} from '../support/paging.js';
import { msOf, validate } from '../support/validate.js';
import type { InboxEvent } from '../tasks/events.js';
import { splitLabel } from '../tasks/head.js';
import type { SentRequest, TaskRecord, TaskRef, TaskResult } from '../tasks/records.js';
import { resultOf, type ResultOptions } from '../tasks/result.js';
import { toTaskRecord } from '../tasks/views.js';
import { findQuestions, subjectOfQuestion } from './questions.js';
import { contentSchema, eventOptionsSchema, resultOptionsSchema, taskFilterSchema } from './schemas.js';
import { search } from './search.js';
import type { ContentOption, TaskFilter } from './types.js';

const TASKS_PER_READ = 20;

export async function getTask(
  { store }: Runtime,
  ref: TaskRef,
  options: ContentOption = {},
): Promise<TaskRecord | undefined> {
  return store.subjects.task(readTaskRef(ref).subject, validate(contentSchema, options).content);
}

export async function getResult(
  runtime: Runtime,
  ref: TaskRef,
  given: ResultOptions = {},
): Promise<TaskResult | undefined> {
  const options = validate(resultOptionsSchema, given);
  const task = await getTask(runtime, ref);
  return task && resultOf(task, options);
}

/** One task's missing object must not fail the whole list. */
async function readListed(
  store: Store,
  subject: string,
  content: boolean,
): Promise<[TaskRecord | undefined, number]> {
  try {
    const stored = await store.subjects.readTask(subject, content);
    return [stored.head && toTaskRecord(stored.head, stored), stored.bytes];
  } catch (error) {
    const { code, message } = error as InboxError;
    if (code !== 'archive_damaged') throw error;
    const task = await store.subjects.task(subject, false);
    return [task && { ...task, contentError: { code, message } }, 0];
  }
}

/** One page of a list as index entries, and how to read an entry's subject. */
async function findTasks(
  store: Store,
  options: Omit<z.infer<typeof taskFilterSchema>, 'content'>,
): Promise<IndexPage & { subjectOf: (entry: string) => string }> {
  const { label = [], search: text, waiting, limit, cursor, since, until, ...fields } = options;
  const filter = { ...fields, labels: label.map(splitLabel) };
  const [count, position] = [limitOf({ limit }), decodeCursor(entrySchema, cursor)];
  const isInTime = (createdAt: number): boolean =>
    createdAt >= (msOf(since) ?? 0) && createdAt < (msOf(until) ?? Infinity);
  if (waiting) {
    const found = await findQuestions(store, { ...filter, search: text, isInTime }, count, position);
    return { ...found, subjectOf: subjectOfQuestion };
  }
  const before = position ?? (until && indexEntry(Math.min(msOf(until) as number, 1e13 - 1), ''));
  const { entries, next } = await (text === undefined
    ? store.taskIndex.find(filter, count, before)
    : search(store, text, filter, count, before));
  return {
    entries: entries.filter((entry) => isInTime(parseInt(entry))),
    next: next !== undefined && isInTime(parseInt(next)) ? next : undefined,
    subjectOf: idInEntry,
  };
}

export async function listTasks({ store }: Runtime, given: TaskFilter = {}): Promise<Page<TaskRecord>> {
  const { content = true, ...options } = validate(taskFilterSchema, given);
  const { entries, next, subjectOf } = await findTasks(store, options);
  const items: TaskRecord[] = [];
  let bytes = 0;
  for (let from = 0; from < entries.length; from += TASKS_PER_READ) {
    if (bytes > MAX_PAGE_BYTES) return { items, nextCursor: encodeCursor(entries[from - 1]) };
    const subjects = entries.slice(from, from + TASKS_PER_READ).map(subjectOf);
    for (const [task, size] of await Promise.all(
      subjects.map((subject) => readListed(store, subject, content)),
    )) {
      if (task) items.push(task);
      bytes += size;
    }
  }
  return { items, nextCursor: next === undefined ? null : encodeCursor(next) };
}

export async function listEvents(
  runtime: Runtime,
  ref: TaskRef,
  given: object = {},
): Promise<Page<InboxEvent>> {
  const { content, ...options } = validate(eventOptionsSchema, given);
  const afterSeq = decodeCursor(z.int().min(0), options.cursor) ?? 0;
  const { seq, subject } = await requireTask(runtime, ref);
  const items = await readEvents(runtime.store, subject, { afterSeq, limit: limitOf(options), content });
  // Erased events are left out.
  const lastSeq = items.at(-1)?.seq ?? afterSeq + 1;
  return { items, nextCursor: lastSeq < seq ? encodeCursor(lastSeq) : null };
}

export async function listTaskRequests(
  runtime: Runtime,
  ref: TaskRef,
  options: PageOptions = {},
): Promise<Page<SentRequest>> {
  const { requests } = runtime.store;
  const stored = await requests.ofTask((await requireTask(runtime, ref)).subject);
  const page = pageInMemory(stored, ({ record }) => record.createdAt + record.messageId, options);
  return { ...page, items: await Promise.all(page.items.map((request) => requests.withParts(request))) };
}

export async function listDeliveries(
  runtime: Runtime,
  ref: TaskRef,
  options: PageOptions = {},
): Promise<Page<DeliveryProgress>> {
  const { subject } = await requireTask(runtime, ref);
  const page = pageInMemory(await runtime.store.subscribers.all(), ({ name }) => name, options);
  return { ...page, items: await progressOf(runtime.store, subject, page.items) };
}
