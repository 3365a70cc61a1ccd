// Makes an erasure win any race with a call. The erasure writes its tombstone and then deletes; the call writes and
// then checks for a tombstone. Whichever is second sees the other, and deletes what the call wrote.
import {
  belongingsOf,
  belongingsOfTask,
  deleteBelongings,
  erasedAmong,
  type Belongings,
} from '../redis/stores/belongings.js';
import { keyOf } from '../redis/stores/requests.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { agentOf, requestSubject, taskNotice, taskSubject, type StoredRequest } from '../tasks/arrival.js';
import type { RequestRecord } from '../tasks/records.js';

export const tombstoneMsOf = ({ settings }: Runtime): number =>
  Math.max(settings.retentionMs, TIMINGS.storage.tombstoneMs);

/** Deletes them and leaves tombstones. False if any has changed since it was read. */
export const eraseBelongings = (runtime: Runtime, belongings: Belongings): Promise<boolean> =>
  deleteBelongings(runtime.store, belongings, tombstoneMsOf(runtime));

/**
 * If a task has been erased, deletes what has been stored for it since, and resolves to true.
 * `messageId` names the request that began it, if the caller has stored credentials for that.
 */
export async function tidyIfErased(runtime: Runtime, subject: string, messageId?: string): Promise<boolean> {
  const { store } = runtime;
  if (!(await store.subjects.read(subject)).erased) return false;
  if (messageId !== undefined) await tidyCredentials(runtime, agentOf(subject), messageId);
  for (;;) if (await eraseBelongings(runtime, await belongingsOfTask(store, subject))) return true;
}

/** Deletes the credentials of a request that is gone, unless its messageId has been used again. */
async function tidyCredentials({ store }: Runtime, agent: string, messageId: string): Promise<void> {
  await store.access.update(requestSubject(agent, messageId), async (current) =>
    current === undefined || (await store.requests.get(keyOf({ agent, messageId })))
      ? undefined
      : { next: undefined },
  );
}

/** Takes back a request that was made from a task which has just been erased. */
export async function removeErasedRequest(runtime: Runtime, { record }: StoredRequest): Promise<void> {
  const { store } = runtime;
  for (let stored; (stored = await store.requests.get(keyOf(record)))?.rpcIds.includes(record.rpcId);)
    await eraseBelongings(runtime, await belongingsOf(store, [stored as StoredRequest]));
}

/**
 * If a request has been erased while its call was open, has the task in the agent's answer erased too, deletes what
 * the call has stored, and resolves to true.
 */
export async function discardIfErased(
  runtime: Runtime,
  { agent, messageId, rpcId, taskId: repliedTo }: RequestRecord,
  newTaskId: string | undefined,
): Promise<boolean> {
  if ((await erasedAmong(runtime.store.db, [rpcId])).size === 0) return false;
  await tidyCredentials(runtime, agent, messageId);
  if (repliedTo !== undefined) await tidyIfErased(runtime, taskSubject(agent, repliedTo));
  // Apply erases the task that any news of an erased request names. This news has no content.
  if (newTaskId !== undefined)
    await runtime.intake.submit({ ...taskNotice(taskSubject(agent, newTaskId), 'tick'), rpcId });
  return true;
}
