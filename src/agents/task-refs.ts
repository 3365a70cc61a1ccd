import { z } from 'zod';
import { InboxError } from '../support/errors.js';
import type { Runtime } from '../runtime.js';
import { idSchema, nameSchema, validate } from '../support/validate.js';
import { taskSubject } from '../tasks/arrival.js';
import type { Head, TaskHead } from '../tasks/head.js';
import type { TaskRef } from '../tasks/records.js';

const taskRefSchema = z.object({ agent: nameSchema, taskId: idSchema });

export function readTaskRef(ref: TaskRef): Required<TaskRef> & { subject: string } {
  const { agent, taskId } = validate(taskRefSchema, ref);
  return { agent, taskId, subject: taskSubject(agent, taskId) };
}

export function noSuchTask(agent: string): InboxError {
  return new InboxError('not_found', `The inbox has no such task of the agent "${agent}"`);
}

export async function requireTask(
  { store }: Runtime,
  ref: TaskRef,
): Promise<Head & { task: TaskHead; subject: string }> {
  const { agent, subject } = readTaskRef(ref);
  const head = await store.subjects.head(subject);
  if (!head?.task) throw noSuchTask(agent);
  return { ...head, task: head.task, subject };
}
