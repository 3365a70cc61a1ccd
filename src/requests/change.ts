import { accessOf, storeAccess } from '../agents/credentials.js';
import { noSuchTask, requireTask } from '../agents/task-refs.js';
import { headersSchema } from '../config/agent.js';
import type { Runtime } from '../runtime.js';
import { caseless, patched } from '../support/objects.js';
import { validate } from '../support/validate.js';
import { newArrival } from '../tasks/arrival.js';
import type { TaskRecord, TaskRef } from '../tasks/records.js';
import { tidyIfErased } from './erased.js';
import { requireRoomForLabels } from './labels.js';
import { taskChangesSchema, type TaskChanges } from './options.js';
import { applyAndRead } from './remote-tasks.js';
import { retireHeaders } from './repeats.js';

/** Changes what the caller has attached to a task, and resolves to the record once it shows that. */
export async function updateTask(runtime: Runtime, ref: TaskRef, given: TaskChanges): Promise<TaskRecord> {
  const { headers, ...changes } = validate(taskChangesSchema, given);
  const head = await requireTask(runtime, ref);
  const { about, subject, task } = head;
  requireRoomForLabels(about.labels, changes.labels);

  if (headers !== undefined) {
    const current = await accessOf(runtime, subject, head);
    const next = validate(headersSchema, patched(current.headers, headers, caseless) ?? {}, 'headers');
    await storeAccess(runtime, subject, { headers: next });
    // The old ones must not stay behind with the request that began the task.
    if (task.messageId !== undefined) await retireHeaders(runtime, about.agent, task.messageId);
    if (await tidyIfErased(runtime, subject, task.messageId)) throw noSuchTask(about.agent);
  }
  const notice = {
    kind: 'change',
    taskId: about.taskId,
    changes,
    hasNewHeaders: headers !== undefined,
  } as const;
  return applyAndRead(runtime, subject, [newArrival(about.agent, 'inbox', notice)]);
}
