import { readTaskRef } from '../agents/task-refs.js';
import { CallError } from '../client/errors.js';
import { isTerminal, type SnapshotUpdate } from '../protocol/model.js';
import { fetchSoon } from '../recovery/sweeps.js';
import type { Runtime } from '../runtime.js';
import { isoTime, messageOf } from '../support/text.js';
import { newArrival } from '../tasks/arrival.js';
import { isFinal } from '../tasks/phase.js';
import type { TaskRecord, TaskRef } from '../tasks/records.js';
import { applyAndRead } from './apply-and-read.js';
import { fetchTask, openTask, type RemoteTask } from './remote-task.js';

/** The record of a task that has nothing left to cancel. A lost one may still be running. */
async function recordIfEnded({ store }: Runtime, subject: string): Promise<TaskRecord | undefined> {
  const task = (await store.subjects.head(subject))?.task;
  return task && isFinal(task) ? store.subjects.task(subject) : undefined;
}

/** A task often ends just as its cancel is on the way. Resolves to its record if that is why the cancel failed. */
async function afterFailedCancel(
  runtime: Runtime,
  remote: RemoteTask,
  error: CallError,
): Promise<TaskRecord> {
  const { subject, head } = remote;
  const known = await recordIfEnded(runtime, subject);
  if (known) return known;
  if (head?.task?.lostAt !== undefined && error.code === 'agent_task_not_found')
    return (await runtime.store.subjects.task(subject)) ?? Promise.reject(error);

  // If this fetch fails too, the cancel's own error says more.
  const isRefusal = error.rpcCode !== undefined || error.code === 'agent_error';
  const fetched = isRefusal ? await fetchTask(remote).catch(() => undefined) : undefined;
  if (fetched?.update.kind === 'snapshot' && isTerminal(fetched.update.state))
    return applyAndRead(runtime, subject, [fetched]);
  // It may have been canceled after all, or be about to end.
  if (isRefusal || error.outcome === 'unknown') await fetchSoon(runtime, subject);
  throw error;
}

export async function cancelTask(runtime: Runtime, ref: TaskRef): Promise<TaskRecord> {
  // This needs no call, so it works for an agent that is away or has no address too.
  const ended = await recordIfEnded(runtime, readTaskRef(ref).subject);
  if (ended) return ended;
  const remote = await openTask(runtime, ref);
  const { agent, client, taskId, subject, head } = remote;

  const asked = { kind: 'cancel-asked', taskId, at: isoTime(runtime.store.db.now()) } as const;
  let answer: SnapshotUpdate;
  try {
    answer = await client.cancelTask(taskId);
  } catch (error) {
    await runtime.intake.submit(newArrival(agent.name, 'inbox', { ...asked, error: messageOf(error) }));
    return afterFailedCancel(runtime, remote, error as CallError);
  }
  const answered = { ...newArrival(agent.name, 'response', answer), sinceSeq: head?.seq };
  // An agent that is still winding down may never push the end.
  const task = await applyAndRead(runtime, subject, [answered, newArrival(agent.name, 'inbox', asked)]);
  if (!isTerminal(answer.state)) await fetchSoon(runtime, subject);
  return task;
}
