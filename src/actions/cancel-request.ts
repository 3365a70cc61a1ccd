// Cancels a send wherever it is: in the queue, on its way, or at work.
import { accessOf, credentialsId } from '../agents/credentials.js';
import { readTaskRef } from '../agents/task-refs.js';
import { CallError } from '../client/errors.js';
import { isPassing } from '../redis/connection/outage.js';
import { latestTask, noSuchRequest, requireRequest, targetSchema } from '../requests/find.js';
import { note } from '../requests/ledger.js';
import type { Runtime } from '../runtime.js';
import { backoffByAge } from '../scheduling/backoff.js';
import type { DueWork } from '../scheduling/due-work.js';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import { validate } from '../support/validate.js';
import { isFinal } from '../tasks/phase.js';
import type { RequestRecord, TaskRecord, TaskRef } from '../tasks/records.js';
import { cancelTask } from './cancel.js';

/** Withdraws a queued request. For any other, workers cancel its task as soon as that is known. */
export async function cancelRequest(runtime: Runtime, agent: string, id: string): Promise<RequestRecord> {
  const { record } = await requireRequest(runtime, agent, id);
  const stored = await note(runtime, record, { kind: 'cancel' });
  if (!stored) throw noSuchRequest(agent);
  runtime.heartbeat.expectWorker();
  return stored.record;
}

/** Resolves to the task's record, or to nothing for a request that has no task. */
export async function cancel(
  runtime: Runtime,
  target: TaskRef & { messageId?: string },
): Promise<TaskRecord | undefined> {
  const { agent, messageId } = validate(targetSchema, target);
  if (messageId === undefined) return cancelTask(runtime, target);
  const taskId = target.taskId ?? (await requireRequest(runtime, agent, messageId)).record.taskId;
  if (taskId === undefined) return cancelRequest(runtime, agent, messageId).then(() => undefined);
  const latest = await latestTask(runtime, agent, readTaskRef({ agent, taskId }).taskId);
  return cancelTask(runtime, { agent, taskId: latest.taskId }).catch(async (error: unknown) => {
    // The caller hears of the failure, and workers go on trying unless the agent has said no.
    const isRefusal = error instanceof CallError && error.outcome === 'failed' && !error.mayPass;
    if (!isRefusal) await note(runtime, { agent, messageId }, { kind: 'cancel' }).catch(() => undefined);
    throw error;
  });
}

/** False if it must be tried again. */
async function tryCancel(runtime: Runtime, { agent, taskId: firstId }: RequestRecord): Promise<boolean> {
  const { taskId, subject, head } = await latestTask(runtime, agent, firstId as string);
  // Until the task has a record, a call about it would lack the credentials of its request.
  if (!head?.task) return false;
  const credentials = credentialsId(await accessOf(runtime, subject, head));
  if (!isFinal(head.task) && (await runtime.store.breakers.heldMs(agent, credentials)) > 0) return false;
  try {
    await cancelTask(runtime, { agent, taskId });
    return true;
  } catch (error) {
    if (isPassing(error) || !(error instanceof InboxError)) throw error;
    runtime.log.warn({ agent, taskId, error: error.message }, 'Could not cancel a task; trying again');
    return false;
  }
}

/** Cancels the tasks of canceled requests. It tries ever more rarely, for a day, until the agent agrees or the task ends. */
export function requestCancels(runtime: Runtime): DueWork {
  const { db, requests } = runtime.store;
  return {
    name: 'cancel',
    failure: 'Cannot cancel tasks; trying again',
    sets: [{ slot: db.registry, key: db.registry.requestsToCancel() }],
    concurrency: 100,
    run: async (key) => {
      const { record, mustCancel } = (await requests.get(key)) ?? {};
      if (!record || !mustCancel) return Infinity;
      // The task may have been found long after the cancel was asked for.
      const since = Math.max(Date.parse(record.cancelRequestedAt as string), Date.parse(record.updatedAt));
      const isDone = (await tryCancel(runtime, record)) || db.now() - since > TIMINGS.sends.pursueForMs;
      if (!isDone) return db.now() + backoffByAge(db.now() - since, TIMINGS.sends.cancel);
      await note(runtime, record, { kind: 'cancel-done' });
      return Infinity;
    },
  };
}
