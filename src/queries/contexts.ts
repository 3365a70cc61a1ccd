import { z } from 'zod';
import type { Message } from '../protocol/model.js';
import type { Runtime } from '../runtime.js';
import { everyItem } from '../support/paging.js';
import { idSchema, nameSchema, validate } from '../support/validate.js';
import { contextSubject } from '../tasks/arrival.js';
import { hasAllLabels, splitLabel } from '../tasks/head.js';
import { artifactVersions, inLineageOrder } from '../tasks/lineage.js';
import type { ContextRecord, TaskRecord } from '../tasks/records.js';
import { contentSchema } from './schemas.js';
import { listTasks } from './tasks.js';
import type { ContentOption } from './types.js';

const contextRefSchema = z.object({ agent: nameSchema, contextId: idSchema });

export async function getContext(
  runtime: Runtime,
  ref: object,
  options: ContentOption = {},
  /** Leaves out the tasks and messages that lack one of these. */
  label: string[] = [],
): Promise<ContextRecord | undefined> {
  const { agent, contextId } = validate(contextRefSchema, ref);
  const { content } = validate(contentSchema, options);

  const found: TaskRecord[] = [];
  for await (const task of everyItem((cursor) =>
    listTasks(runtime, { agent, contextId, label, content, cursor }),
  ))
    found.push(task);

  const messages: Message[] = [];
  for await (const { message, labels } of runtime.store.subjects.everyStoredEvent(
    contextSubject(agent, contextId),
  ))
    if (message && hasAllLabels(labels, label.map(splitLabel))) messages.push(message);

  if (found.length === 0 && messages.length === 0) return undefined;
  const tasks = inLineageOrder(found.reverse());
  return { agent, contextId, tasks, messages, artifacts: artifactVersions(tasks) };
}
