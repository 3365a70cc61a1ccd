import pMap from 'p-map';
import { z } from 'zod';
import { labelFilterSchema } from '../config/terms.js';
import { eventLabelIndex } from '../redis/stores/subjects/task-index.js';
import { eraseBelongings } from '../requests/erased.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { validate } from '../support/validate.js';
import { taskSubject, type StoredRequest } from '../tasks/arrival.js';
import { currentQuestion, hasAllLabels, splitLabel, type Head } from '../tasks/head.js';
import { eraseStoredGroup } from './erase-group.js';
import { eraseEvents, eraseStoredRequest } from './erase-taskless.js';
import { eraseWaiting } from './erase-waiting.js';
import { eraseTaskSubject, readToErase } from './erase.js';

export const eraseFilterSchema = z.strictObject({
  label: labelFilterSchema.refine((labels) => labels.length > 0, 'must be given'),
});

const AT_ONCE = 10;
const BATCH = 100;
const MAX_PASSES = 5;

type Label = [key: string, value: string];

const inParallel = <Result>(ids: string[], erase: (id: string) => Promise<Result>): Promise<Result[]> =>
  pMap(ids, erase, { concurrency: AT_ONCE });

/** Resolves to how many of the subjects had something to erase. */
async function eraseEach(
  pages: AsyncIterable<string[]>,
  erase: (subject: string) => Promise<boolean>,
): Promise<number> {
  let erased = 0;
  for await (const subjects of pages) erased += (await inParallel(subjects, erase)).filter(Boolean).length;
  return erased;
}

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
  for (let webhook; (webhook = await runtime.store.webhooks.get(id));)
    await eraseBelongings(runtime, { requests: [], webhooks: [webhook], fields: [] });
}

/** False if it has gone since it was listed. A task whose record was damaged stays listed after its erasure. */
async function eraseListedTask(runtime: Runtime, subject: string): Promise<boolean> {
  const { version, erased } = await readToErase(runtime, subject);
  if (version === '' || erased) return false;
  await eraseTaskSubject(runtime, subject);
  return true;
}

/** Erases the tasks that have the labels, and then the messages that have them and no task. */
async function eraseSubjects(runtime: Runtime, labels: Label[]): Promise<number> {
  const { db, taskIndex } = runtime.store;
  let erased = await eraseEach(taskIndex.findAll({ labels }, BATCH), (task) =>
    eraseListedTask(runtime, task),
  );
  for (const keys of db.partitions)
    erased += await eraseEach(taskIndex.walk(keys, eventLabelIndex(labels[0] as Label), BATCH), (subject) =>
      eraseEvents(runtime, subject, (event) => hasAllLabels(event.labels, labels)),
    );
  return erased;
}

/** Erases all that has these labels. What could bring more goes first, and calling it again after a fault finishes the job. */
export async function eraseByLabel(runtime: Runtime, filter: object): Promise<{ erased: number }> {
  const { webhooks, requests, groups, db } = runtime.store;
  const labels = validate(eraseFilterSchema, filter).label.map(splitLabel);
  // An upgrade may have yet to index the labels, so this refuses until the data is open.
  await db.ping();

  let [erased, found, underWay] = [0, Infinity, 0];
  // A task can pass its labels on, to a continuation or a refinement, before this has reached it.
  for (let pass = 0; found > 0 && pass < MAX_PASSES; pass += 1) {
    // Groups go before their members, whose erasure would end them.
    const doomed = await groups.withLabels(labels);
    await pMap(doomed, (group) => eraseStoredGroup(runtime, group), { concurrency: AT_ONCE });
    await inParallel(await webhooks.withLabels(labels), (id) => eraseWebhook(runtime, id));
    const results = await inParallel(await requests.withLabels(labels), (key) => eraseRequest(runtime, key));
    underWay = results.filter((result) => result === 'under way').length;
    found = results.filter((result) => result === 'erased').length + (await eraseSubjects(runtime, labels));
    found += doomed.length;
    erased += found;
  }
  await eraseWaiting(runtime, ({ terms, update }) =>
    hasAllLabels(
      (update?.kind === 'watch' || update?.kind === 'request' ? update.terms : terms)?.labels,
      labels,
    ),
  );
  if (underWay + found === 0) return { erased };
  const rest =
    underWay > 0
      ? `${underWay} with this label ${underWay > 1 ? 'are' : 'is'} on the way to an agent`
      : 'more with this label keep coming';
  throw new InboxError('request_conflict', `Erased ${erased}, but ${rest}. Call this again in a moment.`);
}
