import pMap from 'p-map';
import { z } from 'zod';
import { labelFilterSchema } from '../config/terms.js';
import { deleteBelongings } from '../redis/stores/belongings.js';
import { idInEntry } from '../redis/stores/indexes.js';
import { eventLabelIndex } from '../redis/stores/subjects/task-index.js';
import { tombstoneMsOf } from '../requests/erased.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { validate } from '../support/validate.js';
import { taskSubject, type StoredRequest } from '../tasks/arrival.js';
import { currentQuestion, splitLabel, type Head } from '../tasks/head.js';
import type { Labels } from '../tasks/records.js';
import { eraseWaiting } from './erase-waiting.js';
import { eraseEvents, eraseStoredRequest } from './erase-taskless.js';
import { eraseTaskSubject, readToErase } from './erase.js';

export const eraseFilterSchema = z.strictObject({
  label: labelFilterSchema.refine((labels) => labels.length > 0, 'must be given'),
});

const AT_ONCE = 10;
const BATCH = 100;
const MAX_PASSES = 5;

type Label = [key: string, value: string];

const count = (results: boolean[]): number => results.filter(Boolean).length;

const hasAll = (labels: Label[], own: Labels | undefined): boolean =>
  labels.every(([key, value]) => own?.[key] === value);

/** Whether a task has yet to get the labels of one of its requests. After that, its own labels count. */
function lacksTermsOf({ record }: StoredRequest, head: Head | undefined): boolean {
  const { task } = head ?? {};
  if (!task) return true;
  if (record.inReplyTo === undefined) return task.messageId === undefined && !record.message;
  const isOpen = record.inReplyTo === currentQuestion(task) && task.replyId !== record.messageId;
  return isOpen && record.status !== 'failed' && !record.message;
}

/** A request whose task has a record goes with that task, if at all. */
async function eraseRequest(runtime: Runtime, key: string): Promise<'erased' | 'under way' | undefined> {
  for (;;) {
    const stored = await runtime.store.requests.get(key);
    if (!stored) return undefined;
    const { agent, taskId, status } = stored.record;
    if (taskId !== undefined) {
      const subject = taskSubject(agent, taskId);
      if (!lacksTermsOf(stored, (await readToErase(runtime, subject)).head)) return undefined;
      await eraseTaskSubject(runtime, subject);
      return 'erased';
    }
    if (status === 'pending') return 'under way';
    if (await eraseStoredRequest(runtime, stored)) return 'erased';
  }
}

async function eraseWebhook(runtime: Runtime, id: string): Promise<void> {
  const { store } = runtime;
  for (let webhook; (webhook = await store.webhooks.get(id));)
    await deleteBelongings(store, { requests: [], webhooks: [webhook], fields: [] }, tombstoneMsOf(runtime));
}

async function eraseRequests(
  runtime: Runtime,
  labels: Label[],
): Promise<{ erased: number; underWay: number }> {
  const keys = await runtime.store.requests.withLabels(labels);
  const results = await pMap(keys, (key) => eraseRequest(runtime, key), { concurrency: AT_ONCE });
  return {
    erased: count(results.map((result) => result === 'erased')),
    underWay: count(results.map((result) => result === 'under way')),
  };
}

/** False if it has gone since it was listed. A task whose record was damaged stays listed after its erasure. */
async function eraseListedTask(runtime: Runtime, subject: string): Promise<boolean> {
  const { version, erased } = await readToErase(runtime, subject);
  if (version === '' || erased) return false;
  await eraseTaskSubject(runtime, subject);
  return true;
}

async function eraseTasks(runtime: Runtime, labels: Label[]): Promise<number> {
  let [erased, before]: [number, string?] = [0];
  do {
    const { entries, next } = await runtime.store.taskIndex.find({ labels }, BATCH, before);
    erased += count(
      await pMap(entries, (entry) => eraseListedTask(runtime, idInEntry(entry)), { concurrency: AT_ONCE }),
    );
    before = next;
  } while (before);
  return erased;
}

async function eraseMessages(runtime: Runtime, labels: Label[]): Promise<number> {
  const { db, taskIndex } = runtime.store;
  let erased = 0;
  for (const keys of db.partitions) {
    for (let after: string | undefined = ''; after !== undefined;) {
      const entries = await taskIndex.oldest(keys, eventLabelIndex(labels[0] as Label), after, BATCH);
      const erase = (entry: string): Promise<boolean> =>
        eraseEvents(runtime, idInEntry(entry), (event) => hasAll(labels, event.labels));
      erased += count(await pMap(entries, erase, { concurrency: AT_ONCE }));
      after = entries.at(-1);
    }
  }
  return erased;
}

/** Erases all that has these labels. What could bring more goes first, and calling it again after a fault finishes the job. */
export async function eraseByLabel(runtime: Runtime, filter: object): Promise<{ erased: number }> {
  const { webhooks, db } = runtime.store;
  const labels = validate(eraseFilterSchema, filter).label.map(splitLabel);
  // An upgrade may have yet to index the labels, so this refuses until the data is open.
  await db.ping();

  let [erased, found, underWay] = [0, Infinity, 0];
  // A task can pass its labels on, to a continuation or a refinement, while it waits for its turn here.
  for (let pass = 0; found > 0 && pass < MAX_PASSES; pass += 1) {
    await pMap(await webhooks.withLabels(labels), (id) => eraseWebhook(runtime, id), {
      concurrency: AT_ONCE,
    });
    const requests = await eraseRequests(runtime, labels);
    found = requests.erased + (await eraseTasks(runtime, labels)) + (await eraseMessages(runtime, labels));
    erased += found;
    underWay = requests.underWay;
  }
  await eraseWaiting(runtime, ({ terms, update }) =>
    hasAll(labels, (update?.kind === 'watch' || update?.kind === 'request' ? update.terms : terms)?.labels),
  );
  if (underWay + found === 0) return { erased };
  const rest =
    underWay > 0
      ? `${underWay} with this label ${underWay > 1 ? 'are' : 'is'} on the way to an agent`
      : 'more with this label keep coming';
  throw new InboxError('request_conflict', `Erased ${erased}, but ${rest}. Call this again in a moment.`);
}
