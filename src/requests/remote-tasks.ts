import { requireAgent } from '../agents/registry.js';
import { readTaskRef } from '../agents/task-refs.js';
import type { WebhookCredentials } from '../agents/types.js';
import { issueWebhook, rotateWebhook } from '../agents/webhooks.js';
import { TASK_NOT_CANCELABLE } from '../client/call.js';
import { AgentClient } from '../client/client.js';
import type { CallError } from '../client/transport.js';
import { isTerminal } from '../protocol/model.js';
import { fetchSoon } from '../recovery/sweeps.js';
import type { StoredAgent } from '../redis/store.js';
import type { Runtime } from '../runtime.js';
import { pollFor } from '../support/async.js';
import { InboxError } from '../support/errors.js';
import { validate } from '../support/validate.js';
import { newArrival, type Arrival } from '../tasks/arrival.js';
import { fetchStart, type Head } from '../tasks/head.js';
import type { PushSetup, TaskRecord, TaskRef } from '../tasks/records.js';
import { taskOptionsSchema, type TaskOptions } from './options.js';
import { NO_PUSH_CAPABILITY, registerWebhook } from './push-setup.js';

const APPLY_WAIT_MS = 10_000;

interface RemoteTask {
  agent: StoredAgent;
  client: AgentClient;
  taskId: string;
  subject: string;
  head: Head | undefined;
}

async function fetchTask({ agent, client, taskId, head }: RemoteTask): Promise<Arrival> {
  return { ...newArrival(agent.name, 'poll', await client.getTask(taskId)), ...fetchStart(head) };
}

async function open(runtime: Runtime, ref: TaskRef): Promise<RemoteTask> {
  const { agent: name, taskId, subject } = readTaskRef(ref);
  const agent = await requireAgent(runtime.store, name);
  const { head, erased } = await runtime.store.subjects.read(subject);
  if (erased) throw new InboxError('not_found', 'This task has been erased');
  return { agent, taskId, subject, head, client: await AgentClient.open(runtime, agent) };
}

/** Queues the arrivals, and resolves to the record once it shows them. */
async function apply({ store, intake }: Runtime, subject: string, arrivals: Arrival[]): Promise<TaskRecord> {
  for (const arrival of arrivals) await intake.submit({ ...arrival, awaited: true });
  const look = async (): Promise<TaskRecord | undefined> =>
    (await store.subjects.hasApplied(arrivals.at(-1) as Arrival)) ? store.subjects.task(subject) : undefined;
  const task = await pollFor(look, APPLY_WAIT_MS);
  if (!task)
    throw new InboxError(
      'workers_unavailable',
      "The agent's answer is queued, but no worker has applied it yet",
    );
  return task;
}

export async function syncTask(runtime: Runtime, ref: TaskRef): Promise<TaskRecord> {
  const remote = await open(runtime, ref);
  const { agent, taskId, subject, head } = remote;
  const fetched = await fetchTask(remote);
  if (head?.task) return apply(runtime, subject, [fetched]);
  const push: PushSetup = {
    mode: 'polling',
    reason: 'The task was begun elsewhere; watch it to register a webhook',
  };
  return apply(runtime, subject, [
    newArrival(agent.name, 'inbox', { kind: 'watch', taskId, push, terms: {} }),
    fetched,
  ]);
}

/** The task's own webhook. One that exists keeps its id, since an agent would push twice to two. */
async function webhookFor(
  runtime: Runtime,
  { agent, taskId, subject }: RemoteTask,
): Promise<WebhookCredentials> {
  const { webhooks } = runtime.store;
  for (;;) {
    const holder = await webhooks.holderOf(subject);
    // The old token must outlive a registration that fails.
    if (holder) return rotateWebhook(runtime, holder, { overlapMs: 365 * 86_400_000 });
    const webhook = await issueWebhook(runtime, agent);
    if ((await webhooks.bind(webhook.id, taskId, undefined))?.taskId === taskId) return webhook;
    await webhooks.delete(webhook.id);
  }
}

export async function watchTask(
  runtime: Runtime,
  ref: TaskRef,
  options: TaskOptions = {},
): Promise<TaskRecord> {
  const terms = validate(taskOptionsSchema, options);
  const remote = await open(runtime, ref);
  const { agent, client, taskId, subject, head } = remote;
  // Asked first, so that a wrong id leaves nothing behind.
  const { state } = await client.getTask(taskId);

  let push = head?.task?.push ?? NO_PUSH_CAPABILITY;
  if (client.canPush && isTerminal(state))
    push = head?.task?.push ?? { mode: 'polling', reason: 'The task had already ended' };
  else if (client.canPush)
    push = await registerWebhook(client, taskId, await webhookFor(runtime, remote), 'The task is watched');

  const watch = newArrival(agent.name, 'inbox', { kind: 'watch', taskId, push, terms });
  await runtime.intake.submit(watch);
  return apply(runtime, subject, [await fetchTask(remote)]);
}

export async function cancelTask(runtime: Runtime, ref: TaskRef): Promise<TaskRecord> {
  const { agent, client, taskId, subject, head } = await open(runtime, ref);
  const state = head?.task?.state ?? 'unknown';
  if (isTerminal(state) && state !== 'canceled')
    throw new InboxError('task_ended', `The task has already ended as ${state}`);
  if (state === 'canceled') return (await runtime.store.subjects.task(subject)) as TaskRecord;

  const answer = await client.cancelTask(taskId).catch(async (error: CallError) => {
    if (error.rpcCode !== TASK_NOT_CANCELABLE) throw error;
    // It has probably ended, and we have not heard.
    await fetchSoon(runtime, subject);
    throw error;
  });
  const answered = { ...newArrival(agent.name, 'response', answer), sinceSeq: head?.seq };
  // An agent that is still winding down may never push the end.
  const task = await apply(runtime, subject, [answered]);
  if (!isTerminal(answer.state)) await fetchSoon(runtime, subject);
  return task;
}
