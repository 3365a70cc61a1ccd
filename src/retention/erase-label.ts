import { z } from 'zod';
import { labelFilterSchema } from '../config/terms.js';
import { idInEntry } from '../redis/stores/indexes.js';
import { eventLabelIndex } from '../redis/stores/subjects/task-index.js';
import { removeRequest } from '../requests/ledger.js';
import type { Runtime } from '../runtime.js';
import { mapLimited } from '../support/async.js';
import { InboxError } from '../support/errors.js';
import { validate } from '../support/validate.js';
import { taskOf, taskSubject } from '../tasks/arrival.js';
import { splitLabel } from '../tasks/head.js';
import { eraseEvents, eraseStoredRequest } from './erase-taskless.js';
import { eraseTask } from './erase.js';

export const eraseFilterSchema = z.strictObject({
  label: labelFilterSchema.refine((labels) => labels.length > 0, 'must be given'),
});

const AT_ONCE = 10;
const BATCH = 100;

type Label = [key: string, value: string];

const count = (results: boolean[]): number => results.filter(Boolean).length;

/** `undone` is the code of the error that says that there was nothing to do. */
function unless(undone: string, work: Promise<void>): Promise<boolean> {
  return work.then(
    () => true,
    (error: InboxError) => (error.code === undone ? false : Promise.reject(error)),
  );
}

/** A request that has a task goes with that task. */
async function eraseIfTaskless(runtime: Runtime, key: string): Promise<'erased' | 'under way' | undefined> {
  const { requests, subjects } = runtime.store;
  const stored = await requests.get(key);
  if (!stored) return undefined;
  const { agent, taskId, message } = stored.record;
  if (taskId === undefined)
    return (await unless('request_conflict', eraseStoredRequest(runtime, stored))) ? 'erased' : 'under way';
  const { head, erased } = await subjects.read(taskSubject(agent, taskId));
  if (head?.task) return undefined;
  if (erased) await removeRequest(runtime.store, stored);
  // A direct answer can name a task that the agent never reports.
  else if (head && message) await unless('not_found', eraseTask(runtime, stored.record));
  else return 'under way';
  return 'erased';
}

async function eraseRequests(
  runtime: Runtime,
  labels: Label[],
): Promise<{ erased: number; underWay: number }> {
  const keys = await runtime.store.requests.withLabels(labels);
  const results = await mapLimited(keys, AT_ONCE, (key) => eraseIfTaskless(runtime, key));
  return {
    erased: count(results.map((result) => result === 'erased')),
    underWay: count(results.map((result) => result === 'under way')),
  };
}

async function eraseTasks(runtime: Runtime, labels: Label[]): Promise<number> {
  let [erased, before]: [number, string?] = [0];
  do {
    const { entries, next } = await runtime.store.taskIndex.find({ labels }, BATCH, before);
    erased += count(
      await mapLimited(entries, AT_ONCE, (entry) =>
        unless('not_found', eraseTask(runtime, taskOf(idInEntry(entry)))),
      ),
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
        eraseEvents(runtime, idInEntry(entry), (event) =>
          labels.every(([key, value]) => event.labels?.[key] === value),
        );
      erased += count(await mapLimited(entries, AT_ONCE, erase));
      after = entries.at(-1);
    }
  }
  return erased;
}

/** Erases all that has these labels. What could bring more goes first, and calling it again after a fault finishes the job. */
export async function eraseByLabel(runtime: Runtime, filter: object): Promise<{ erased: number }> {
  const { webhooks, deployment } = runtime.store;
  const labels = validate(eraseFilterSchema, filter).label.map(splitLabel);
  if ((await deployment.upgradeCursor()) !== undefined)
    throw new InboxError(
      'workers_unavailable',
      'The workers have yet to finish upgrading the data, so not all labels are indexed',
    );
  await mapLimited(await webhooks.withLabels(labels), AT_ONCE, (id) => webhooks.delete(id));
  const { erased: requests, underWay } = await eraseRequests(runtime, labels);
  const erased = requests + (await eraseTasks(runtime, labels)) + (await eraseMessages(runtime, labels));
  if (underWay === 0) return { erased };
  throw new InboxError(
    'request_conflict',
    `Erased ${erased}, but ${underWay} with this label ${underWay > 1 ? 'are' : 'is'} on the way to an agent. Call this again in a moment.`,
  );
}
