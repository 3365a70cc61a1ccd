import { z } from 'zod';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { idSchema, nameSchema, validate } from '../support/validate.js';
import { taskSubject, type StoredRequest } from '../tasks/arrival.js';
import type { Head } from '../tasks/head.js';

/** A task or a request. */
export const targetSchema = z.object({ agent: nameSchema, messageId: idSchema.optional() });

export const noSuchRequest = (agent: string): InboxError =>
  new InboxError('not_found', `The inbox has no such request to the agent "${agent}"`);

/** By messageId or by RPC id. */
export function findRequest(
  { store }: Runtime,
  agent: string,
  id: string,
): Promise<StoredRequest | undefined> {
  return store.requests.find(validate(nameSchema, agent, 'agent'), validate(idSchema, id, 'id'));
}

export async function requireRequest(runtime: Runtime, agent: string, id: string): Promise<StoredRequest> {
  const stored = await findRequest(runtime, agent, id);
  if (!stored) throw noSuchRequest(agent);
  return stored;
}

/** A task or, if its agent has gone on under other ids, the last of those. It has no head until its news is applied. */
export async function latestTask(
  { store }: Runtime,
  agent: string,
  firstId: string,
): Promise<{ taskId: string; subject: string; head: Head | undefined }> {
  for (let taskId = firstId; ;) {
    const subject = taskSubject(agent, taskId);
    const head = await store.subjects.head(subject);
    if (head?.task?.continuedAs === undefined) return { taskId, subject, head };
    taskId = head.task.continuedAs;
  }
}
