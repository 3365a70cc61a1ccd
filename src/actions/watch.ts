import { storeAccess } from '../agents/credentials.js';
import { requireAgent } from '../agents/registry.js';
import { readTaskRef } from '../agents/task-refs.js';
import { noSuchWebhook } from '../agents/webhooks.js';
import { requireAddress } from '../client/client.js';
import { isTerminal } from '../protocol/model.js';
import { tidyIfErased } from '../requests/erased.js';
import { followingFor, registerWebhook, whyNoWebhook } from '../requests/following.js';
import { requireRoomForLabels } from '../requests/labels.js';
import { taskOptionsSchema, type TaskOptions } from '../requests/options.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { activeTraceparent } from '../support/tracing.js';
import { idSchema, validate } from '../support/validate.js';
import { newArrival } from '../tasks/arrival.js';
import type { TaskRecord, TaskRef } from '../tasks/records.js';
import { applyAndRead, erasedError } from './apply-and-read.js';
import { fetchTask, openTask } from './remote-task.js';

export interface WatchOptions<Data = unknown> extends TaskOptions<Data> {
  /** The task-scoped webhook that you gave the agent with the message. The task gets its `data`, `labels` and deadlines. */
  webhookId?: string;
}

export const watchOptionsSchema = taskOptionsSchema.extend({ webhookId: idSchema.optional() });

/** Binds the webhook, so that the task is polled until its first push. It makes no call, so an outage loses nothing. */
async function watchThrough(
  runtime: Runtime,
  ref: TaskRef,
  webhookId: string,
  options: TaskOptions,
): Promise<TaskRecord> {
  const { store } = runtime;
  const { agent, taskId, subject } = readTaskRef(ref);
  const { headers, ...terms } = options;
  requireAddress(await requireAgent(store, agent));
  const webhook = await store.webhooks.get(webhookId);
  if (webhook?.agent !== agent) throw noSuchWebhook();
  if (webhook.scope !== 'task')
    throw new InboxError('invalid_input', 'webhookId: must name a task-scoped webhook');
  requireRoomForLabels(
    { ...webhook.terms?.labels, ...(await store.subjects.head(subject))?.about.labels },
    terms.labels,
  );
  if ((await store.webhooks.bind(webhookId, taskId, undefined))?.taskId !== taskId)
    throw new InboxError(
      'invalid_input',
      'webhookId: that webhook has another task, or this task another webhook',
    );
  await storeAccess(runtime, subject, { headers });
  const watch = newArrival(agent, 'inbox', {
    kind: 'watch',
    taskId,
    terms: { ...terms, traceparent: activeTraceparent() },
    push: { mode: 'inline' },
    unproven: true,
  });
  return applyAndRead(runtime, subject, [{ ...watch, webhookId, terms: webhook.terms }]);
}

export async function watchTask(
  runtime: Runtime,
  ref: TaskRef,
  given: WatchOptions = {},
): Promise<TaskRecord> {
  const { webhookId, ...options } = validate(watchOptionsSchema, given);
  if (webhookId !== undefined) return watchThrough(runtime, ref, webhookId, options);
  const { headers, ...terms } = options;
  const remote = await openTask(runtime, ref, headers);
  const { agent, client, taskId, subject, head } = remote;
  requireRoomForLabels(head?.about.labels, terms.labels);
  // The task is fetched first, so that a wrong id leaves no webhook behind.
  const { state } = await client.getTask(taskId);

  await storeAccess(runtime, subject, { headers, session: client.session });

  const reason =
    whyNoWebhook(agent, client) ?? (isTerminal(state) ? 'The task had already ended' : undefined);
  const push =
    reason === undefined
      ? await registerWebhook(runtime, remote, 'The task is watched')
      : (head?.task?.push ?? { mode: 'polling', reason });
  const following = await followingFor(runtime, agent, client, push);
  const watch = newArrival(agent.name, 'inbox', {
    kind: 'watch',
    taskId,
    terms: { ...terms, traceparent: activeTraceparent() },
    ...following,
  });
  if (await tidyIfErased(runtime, subject)) throw erasedError();
  await runtime.intake.submit(watch);
  return applyAndRead(runtime, subject, [await fetchTask(remote)]);
}
