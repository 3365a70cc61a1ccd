// Arrivals that wait outside the queue: in jobs that could not be applied, and parked with an archived task.
import { partsIn } from '../protocol/files.js';
import { isPassing } from '../redis/connection/outage.js';
import { filterFailedJobs } from '../redis/queue/failed-jobs.js';
import { erasedAmong } from '../redis/stores/belongings.js';
import type { Runtime } from '../runtime.js';
import { subjectOf, taskNotice, taskSubject, type Arrival } from '../tasks/arrival.js';
import { isUpdate } from '../tasks/rules.js';

/** The id of the attempt or the webhook that brought an arrival. One that could not be applied may lack any field. */
export function sourceIdOf(arrival: Arrival): string | undefined {
  const { update, rpcId, webhookId } = arrival ?? {};
  const id = update?.kind === 'request' ? update.request?.rpcId : (rpcId ?? webhookId);
  return typeof id === 'string' ? id : undefined;
}

/** Files are stored before their news is queued. If that news is erased before its task has a record, they must go too. */
export async function eraseFilesOf({ store }: Runtime, arrival: Arrival): Promise<void> {
  for (const { stored } of isUpdate(arrival.update) ? partsIn(arrival.update) : [])
    if (stored?.sha256) await store.files.dropUnrecorded(subjectOf(arrival), stored.sha256);
}

/** Leaves out the arrivals whose task, request or webhook has been erased. */
export async function withoutErased({ store }: Runtime, arrivals: Arrival[]): Promise<Arrival[]> {
  const sources = await erasedAmong(
    store.db,
    arrivals.flatMap((arrival) => sourceIdOf(arrival) ?? []),
  );
  const isErased = async (arrival: Arrival): Promise<boolean> => {
    if (sources.has(sourceIdOf(arrival) ?? '')) return true;
    const taskId = arrival?.update?.taskId;
    if (typeof taskId !== 'string') return false;
    return store.subjects.read(taskSubject(arrival.agent, taskId)).then(
      ({ erased }) => erased,
      // A damaged record is often why the arrival failed, and is no tombstone.
      (error: unknown) => (isPassing(error) ? Promise.reject(error) : false),
    );
  };
  const erased = await Promise.all(arrivals.map(isErased));
  return arrivals.filter((_, index) => !erased[index]);
}

/** Takes what an erased webhook has brought out of the arrivals that are parked with someone else's task. */
export function eraseParked({ store }: Runtime, subject: string): Promise<void> {
  return store.archived.replaceParked(subject, async (arrival) => {
    const { webhookId, quarantine, terms, update } = arrival;
    if (webhookId === undefined || (quarantine ?? terms) === undefined) return undefined;
    if ((await erasedAmong(store.db, [webhookId])).size === 0) return undefined;
    const { contextId = update.contextId } = (await store.subjects.head(subject))?.about ?? {};
    const isForeign = quarantine !== undefined || (update.contextId ?? contextId) !== contextId;
    return isForeign ? taskNotice(subject, 'tick') : { ...arrival, terms: undefined };
  });
}

/** Takes what has been erased out of all that waits, and out of failed jobs also whatever `isDoomed` picks. */
export async function eraseWaiting(
  runtime: Runtime,
  isDoomed: (arrival: Arrival) => boolean = () => false,
): Promise<void> {
  const { db, archived } = runtime.store;
  for (const subject of await archived.withParked()) await eraseParked(runtime, subject);
  await filterFailedJobs(db, async (arrivals) =>
    (await withoutErased(runtime, arrivals)).filter((arrival) => !isDoomed(arrival)),
  );
}
