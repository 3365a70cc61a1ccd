import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { pollFor } from '../support/async.js';
import { InboxError } from '../support/errors.js';
import type { Arrival } from '../tasks/arrival.js';
import type { TaskRecord } from '../tasks/records.js';
import { tidyIfErased } from '../requests/erased.js';

export const erasedError = (): InboxError => new InboxError('not_found', 'This task has been erased');

/** Queues the arrivals, and resolves to the record once it shows them. */
export async function applyAndRead(
  runtime: Runtime,
  subject: string,
  arrivals: Arrival[],
): Promise<TaskRecord> {
  const { store, intake } = runtime;
  for (const arrival of arrivals) await intake.submit({ ...arrival, awaited: true });
  const readIfApplied = async (): Promise<TaskRecord | undefined> => {
    if (await tidyIfErased(runtime, subject)) throw erasedError();
    const isApplied = await store.subjects.hasApplied(arrivals.at(-1) as Arrival);
    return isApplied ? store.subjects.task(subject) : undefined;
  };
  const task = await pollFor(readIfApplied, TIMINGS.apply.waitMs);
  if (!task)
    throw new InboxError('workers_unavailable', 'The change is queued, but no worker has applied it yet');
  return task;
}
