import pMap from 'p-map';
import { noSuchTask, readTaskRef } from '../agents/task-refs.js';
import { belongingsOfTask } from '../redis/stores/belongings.js';
import type { StoredSubject } from '../redis/stores/subjects/read.js';
import { eraseStored } from '../redis/stores/subjects/removal.js';
import { eraseBelongings, tombstoneMsOf } from '../requests/erased.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { messageOf } from '../support/text.js';
import { requestSubject, taskOf, taskSubject } from '../tasks/arrival.js';
import type { TaskRef } from '../tasks/records.js';
import { eraseWaiting } from './erase-waiting.js';

/** For a subject with no task, since a messageId may be used again, and a context may go on. */
export const NO_TOMBSTONE = 0;

const DELETES_AT_ONCE = 16;

/** Reads a subject that is about to be erased. A damaged record must not stand in the way. */
export function readToErase({ store }: Runtime, subject: string): Promise<StoredSubject> {
  return store.subjects.read(subject).catch(async (error: InboxError) => {
    if (error.code !== 'internal') throw error;
    await store.subjects.dropDamagedHead(subject);
    return store.subjects.read(subject);
  });
}

export async function eraseSubject(runtime: Runtime, subject: string, tombstoneMs: number): Promise<void> {
  const { store, log } = runtime;
  for (;;) {
    const stored = await readToErase(runtime, subject);
    if (stored.version === '' && tombstoneMs === NO_TOMBSTONE) return;
    const files = (await store.files.all(subject)).flatMap(({ object }) => object || []);
    const objects = [...(await store.archived.objectsOf(subject)), ...files];
    if (!(await eraseStored(store.db, stored, tombstoneMs))) continue;
    // A handler's error may quote the content.
    await store.health.forget(subject);
    const keys = store.db.partitionFor(subject);
    const deleting = pMap(objects, (object) => store.archived.delete(keys, object), {
      concurrency: DELETES_AT_ONCE,
    });
    await deleting.catch((error: unknown) =>
      log.warn(
        { objects, error: messageOf(error) },
        "An erased task's object is left for a worker to delete",
      ),
    );
    return;
  }
}

/** A task that continues this one gets its prompt, data and credentials. One that has yet to get them goes with it. */
async function eraseUnrecordedContinuations(runtime: Runtime, subject: string): Promise<void> {
  const { agent, taskId } = taskOf(subject);
  for (const { record } of await runtime.store.requests.continuationsOf(subject)) {
    const next = taskSubject(agent, record.taskId as string);
    const { head } = await readToErase(runtime, next);
    if (next !== subject && !head?.task?.referenceTaskIds?.includes(taskId))
      await eraseTaskSubject(runtime, next);
  }
}

async function eraseAllBelongings(runtime: Runtime, subject: string): Promise<void> {
  const { store } = runtime;
  for (;;) {
    const belongings = await belongingsOfTask(store, subject);
    await eraseUnrecordedContinuations(runtime, subject);
    // A request that failed before it had this task has events of its own.
    for (const { record } of belongings.requests)
      await eraseSubject(runtime, requestSubject(record.agent, record.messageId), NO_TOMBSTONE);
    if (await eraseBelongings(runtime, belongings)) return;
  }
}

/** Erases a task and leaves its tombstone, even if its first news has yet to be applied. */
export async function eraseTaskSubject(runtime: Runtime, subject: string): Promise<void> {
  // Erase the belongings before the record, so that an interrupted erasure can be repeated. Erase them again after it,
  // in case a reply has begun in between.
  await eraseAllBelongings(runtime, subject);
  await runtime.store.health.forget(subject);
  await eraseSubject(runtime, subject, tombstoneMsOf(runtime));
  await eraseAllBelongings(runtime, subject);
  // The task may have taken one of its agent's places.
  await runtime.store.requests.wakeQueues([taskOf(subject).agent]);
  runtime.log.info(taskOf(subject), 'Erased a task');
}

export async function eraseTask(runtime: Runtime, ref: TaskRef): Promise<void> {
  const { agent, subject } = readTaskRef(ref);
  const { version, erased } = await readToErase(runtime, subject);
  // A task that the agent has only just named has a request, and no record yet.
  const isKnown = (version !== '' && !erased) || (await runtime.store.requests.ofTask(subject)).length > 0;
  if (isKnown) await eraseTaskSubject(runtime, subject);
  // Also for a task that is gone, so that a second try finishes the first.
  await eraseWaiting(runtime);
  if (!isKnown) throw noSuchTask(agent);
}
