import type { Runtime } from '../runtime.js';
import { newArrival } from '../tasks/arrival.js';
import type { PushSetup, TaskRecord, TaskRef } from '../tasks/records.js';
import { applyAndRead } from './apply-and-read.js';
import { fetchTask, openTask } from './remote-task.js';

export async function syncTask(runtime: Runtime, ref: TaskRef): Promise<TaskRecord> {
  const remote = await openTask(runtime, ref);
  const { agent, taskId, subject, head } = remote;
  const fetched = await fetchTask(remote);
  if (head?.task) return applyAndRead(runtime, subject, [fetched]);
  const push: PushSetup = {
    mode: 'polling',
    reason: 'The task was begun elsewhere; watch it to register a webhook',
  };
  return applyAndRead(runtime, subject, [
    newArrival(agent.name, 'inbox', { kind: 'watch', taskId, push, terms: {} }),
    fetched,
  ]);
}
