// Every write here fails if what it was decided from has changed, so news that comes meanwhile is never lost.
import type { Store } from '../redis/store.js';
import { belongingsOf, belongingsOfTask, deleteBelongings } from '../redis/stores/belongings.js';
import { groupOfSubject, readMemberRef } from '../redis/stores/groups.js';
import type { DueSet } from '../redis/stores/schedule/due-sets.js';
import type { StoredSubject } from '../redis/stores/subjects/read.js';
import { expireStored, finishExpiry } from '../redis/stores/subjects/removal.js';
import type { Runtime } from '../runtime.js';
import { backoffByAge } from '../scheduling/backoff.js';
import type { DueWork } from '../scheduling/due-work.js';
import { TIMINGS } from '../scheduling/timings.js';
import { retainedFrom } from '../tasks/head.js';
import { expireMessages } from './expire-messages.js';

const AT_ONCE = 100;

/** A member's result stays for as long as its group does. */
async function isInGroup({ groups }: Store, member: string | undefined): Promise<boolean> {
  return member !== undefined && (await groups.get(readMemberRef(member).uid)) !== undefined;
}

/** A group goes with its event, once nothing is left to do for it. */
async function expireGroup(store: Store, stored: StoredSubject, uid: string): Promise<boolean> {
  const group = await store.groups.get(uid);
  if (group?.mustTell || group?.mustCancel || !(await expireStored(store.db, stored))) return false;
  await store.health.forget(stored.subject);
  await store.groups.delete(uid);
  return finishExpiry(store.db, stored.subject);
}

/** False if the subject is still due: a subscriber is owed its events, or news of it has just come. */
async function expire(store: Store, subject: string, cutoff: number): Promise<boolean> {
  const stored = await store.subjects.read(subject);
  const { head } = stored;
  if (head && (retainedFrom(head) ?? Infinity) > cutoff) return false;
  if (stored.erased) return finishExpiry(store.db, subject);
  const groupUid = groupOfSubject(subject);
  if (groupUid !== undefined) return expireGroup(store, stored, groupUid);
  if (head && !head.task && head.updatedAt > cutoff) return expireMessages(store, stored, cutoff);
  if (await isInGroup(store, head?.task?.member)) return false;

  const belongings = await belongingsOfTask(store, subject);
  // A reply to a lost task, or a send that has got this id anew, has news on its way.
  if (belongings.requests.some(({ record }) => Date.parse(record.createdAt) > cutoff)) return false;
  // The record goes first, so that a task which stays keeps its webhook and its requests.
  if (!(await expireStored(store.db, stored)))
    return head && !head.task ? expireMessages(store, stored, cutoff) : false;
  await store.health.forget(subject);
  return (await deleteBelongings(store, belongings)) && finishExpiry(store.db, subject);
}

/** A request that has been sent again, or has got a task, since it was listed stays. */
async function expireRequest(store: Store, key: string, cutoff: number): Promise<boolean> {
  const stored = await store.requests.get(key);
  if (!stored) return true;
  const { taskId, updatedAt } = stored.record;
  if (taskId !== undefined || Date.parse(updatedAt) > cutoff || (await isInGroup(store, stored.terms.member)))
    return false;
  return deleteBelongings(store, await belongingsOf(store, [stored]));
}

function expiry({ store, settings }: Runtime, name: string, sets: DueSet[], remove: typeof expire): DueWork {
  const afterMs = settings.retentionMs;
  return {
    name,
    failure: 'Cannot remove expired tasks; trying again',
    sets: sets.map((set) => ({ ...set, afterMs })),
    concurrency: AT_ONCE,
    run: async (member) =>
      (await remove(store, member, store.db.now() - afterMs))
        ? Infinity
        : store.db.now() + backoffByAge(afterMs, TIMINGS.storage.owedRetry),
  };
}

export function taskExpiry(runtime: Runtime): DueWork {
  const sets = runtime.store.db.partitions.map((slot) => ({ slot, key: slot.retained() }));
  return expiry(runtime, 'expire-tasks', sets, expire);
}

/** Removes the requests that have no task. */
export function requestExpiry(runtime: Runtime): DueWork {
  const { registry: slot } = runtime.store.db;
  return expiry(runtime, 'expire-requests', [{ slot, key: slot.requestsRetained() }], expireRequest);
}
