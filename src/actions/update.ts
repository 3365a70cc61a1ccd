import type { z } from 'zod';
import { accessOf, storeAccess } from '../agents/credentials.js';
import { noSuchTask, requireTask } from '../agents/task-refs.js';
import { changesTo, headersSchema } from '../config/agent.js';
import { tidyIfErased } from '../requests/erased.js';
import { requireRoomForLabels } from '../requests/labels.js';
import { taskOptionsSchema } from '../requests/options.js';
import { retireHeaders } from '../requests/repeats.js';
import type { Runtime } from '../runtime.js';
import { caseless, patched } from '../support/objects.js';
import { validate } from '../support/validate.js';
import { newArrival } from '../tasks/arrival.js';
import type { TaskRecord, TaskRef } from '../tasks/records.js';
import { applyAndRead } from './apply-and-read.js';

/** The fields to change; `null` clears one. Within `labels` and `headers`, `null` clears one entry. */
export interface TaskChanges<Data = unknown> {
  data?: Data | null;
  labels?: Record<string, string | null> | null;
  headers?: Record<string, string | null> | null;
  /** If the task is waiting for its agent, this counts from now, and `task.overdue` can fire again. */
  deadlineMs?: number | null;
  /** The same, if the task is waiting for an answer. */
  inputDeadlineMs?: number | null;
}

export const taskChangesSchema = changesTo(taskOptionsSchema) as z.ZodType<TaskChanges>;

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
    // The old headers must not remain on the request that began the task.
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
