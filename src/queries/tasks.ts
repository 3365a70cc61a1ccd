import { z } from 'zod';
import { readTaskRef, requireTask } from '../agents/task-refs.js';
import type { Store } from '../redis/store.js';
import { entrySchema, idInEntry, indexEntry } from '../redis/stores/indexes.js';
import {
  indexesFor,
  indexesOf,
  type IndexFilter,
  type IndexPage,
} from '../redis/stores/subjects/task-index.js';
import type { Runtime } from '../runtime.js';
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
import { validate } from '../support/validate.js';
import { taskSubject } from '../tasks/arrival.js';
import type { InboxEvent } from '../tasks/events.js';
import { splitLabel } from '../tasks/head.js';
import type { SentRequest, TaskRecord, TaskRef } from '../tasks/records.js';
import { toTaskRecord } from '../tasks/views.js';
import { resultOf, type TaskResult } from './result.js';
import { contentSchema, eventOptionsSchema, taskFilterSchema } from './schemas.js';
import type { ContentOption, TaskFilter } from './types.js';

const TASKS_PER_READ = 20;

export async function getTask(
  { store }: Runtime,
  ref: TaskRef,
  options: ContentOption = {},
): Promise<TaskRecord | undefined> {
  return store.subjects.task(readTaskRef(ref).subject, validate(contentSchema, options).content);
}

export async function getResult(runtime: Runtime, ref: TaskRef): Promise<TaskResult | undefined> {
  const task = await getTask(runtime, ref);
  return task && resultOf(task);
}

/** The tasks that match an id, which may be a task's, a context's or a request's. */
async function search(
  store: Store,
  id: string,
  filter: IndexFilter,
  limit: number,
  before?: string,
): Promise<IndexPage> {
  const agents =
    filter.agent === undefined ? (await store.agents.all()).map(({ name }) => name) : [filter.agent];
  const named = await Promise.all(
    agents.map(async (agent) => {
      const viaRequest = (await store.requests.find(agent, id))?.record.taskId;
      return (viaRequest === undefined ? [id] : [id, viaRequest]).map((taskId) => taskSubject(agent, taskId));
    }),
  );
  const stored = await Promise.all(named.flat().map((subject) => store.subjects.read(subject)));
  const direct = stored
    .filter(({ head }) => indexesFor(filter).every((name) => indexesOf(head).includes(name)))
    .map(({ head, subject }) => indexEntry(head?.createdAt ?? 0, subject))
    .filter((entry) => before === undefined || entry < before);

  const inContext =
    id === (filter.contextId ?? id)
      ? await store.taskIndex.find({ ...filter, contextId: id }, limit, before)
      : { entries: [] };
  const entries = [...new Set([...direct, ...inContext.entries])].sort().reverse();
  return {
    entries: entries.slice(0, limit),
    next: entries.length > limit ? entries[limit - 1] : inContext.next,
  };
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

export async function listTasks({ store }: Runtime, given: TaskFilter = {}): Promise<Page<TaskRecord>> {
  const {
    label = [],
    search: id,
    content = true,
    limit,
    cursor,
    ...fields
  } = validate(taskFilterSchema, given);
  const filter = { ...fields, labels: label.map(splitLabel) };
  const [count, before] = [limitOf({ limit }), decodeCursor(entrySchema, cursor)];
  const { entries, next } = await (id === undefined
    ? store.taskIndex.find(filter, count, before)
    : search(store, id, filter, count, before));

  const items: TaskRecord[] = [];
  let bytes = 0;
  for (let from = 0; from < entries.length; from += TASKS_PER_READ) {
    if (bytes > MAX_PAGE_BYTES) return { items, nextCursor: encodeCursor(entries[from - 1]) };
    const subjects = entries.slice(from, from + TASKS_PER_READ).map(idInEntry);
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
  const { subjects } = runtime.store;
  const { content = true, ...options } = validate(eventOptionsSchema, given);
  const afterSeq = decodeCursor(z.int().min(0), options.cursor) ?? 0;
  const { seq, subject } = await requireTask(runtime, ref);
  const items = await subjects.events(subject, afterSeq, limitOf(options), content);
  const lastSeq = afterSeq + items.length;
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
  const { subscribers, deliveries } = runtime.store;
  const { subject, seq: lastSeq, updatedAt } = await requireTask(runtime, ref);
  // A subscriber that registered after the task's last event was never owed any, and is left out.
  const owed = (await subscribers.all()).filter(({ createdAt }) => createdAt <= updatedAt);
  const page = pageInMemory(owed, ({ name }) => name, options);
  const items = await Promise.all(
    page.items.map(async ({ name: subscriber }) => {
      const { doneSeq = lastSeq, ...failures } = await deliveries.position(subscriber, subject);
      return { subscriber, doneSeq, lastSeq, ...failures };
    }),
  );
  return { ...page, items };
}
