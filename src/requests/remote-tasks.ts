import { accessOf, storeAccess, type Access } from '../agents/credentials.js';
import { requireAgent } from '../agents/registry.js';
import { readTaskRef } from '../agents/task-refs.js';
import { AgentClient } from '../client/client.js';
import { CallError } from '../client/errors.js';
import { isTerminal } from '../protocol/model.js';
import { fetchSoon } from '../recovery/sweeps.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import type { Runtime } from '../runtime.js';
import { pollFor } from '../support/async.js';
import { InboxError } from '../support/errors.js';
import { isoTime } from '../support/text.js';
import { activeTraceparent } from '../support/tracing.js';
import { validate } from '../support/validate.js';
import { newArrival, type Arrival } from '../tasks/arrival.js';
import { fetchStart, type Head } from '../tasks/head.js';
import type { PushSetup, TaskRecord, TaskRef } from '../tasks/records.js';
import { followingFor, registerWebhook, webhookFor, whyNoWebhook } from './following.js';
import { taskOptionsSchema, type TaskOptions } from './options.js';

const APPLY_WAIT_MS = 10_000;

interface RemoteTask {
  agent: StoredAgent;
  client: AgentClient;
  taskId: string;
  subject: string;
  head: Head | undefined;
}

async function fetchTask({ agent, client, taskId, head }: RemoteTask): Promise<Arrival> {
  return {
    ...newArrival(agent.name, 'poll', await client.getTask(taskId)),
    ...fetchStart(head),
    isSync: true,
    isFromAdk: client.isFromAdk,
  };
}

async function open(runtime: Runtime, ref: TaskRef, headers?: Access['headers']): Promise<RemoteTask> {
  const { agent: name, taskId, subject } = readTaskRef(ref);
  const agent = await requireAgent(runtime.store, name);
  const { head, erased } = await runtime.store.subjects.read(subject);
  if (erased) throw new InboxError('not_found', 'This task has been erased');
  const access = { ...(await accessOf(runtime, subject, head)), ...(headers && { headers }) };
  return { agent, taskId, subject, head, client: await AgentClient.open(runtime, agent, { taskId, access }) };
}

/** Queues the arrivals, and resolves to the record once it shows them. */
export async function applyAndRead(
  { store, intake }: Runtime,
  subject: string,
  arrivals: Arrival[],
): Promise<TaskRecord> {
  for (const arrival of arrivals) await intake.submit({ ...arrival, awaited: true });
  const look = async (): Promise<TaskRecord | undefined> =>
    (await store.subjects.hasApplied(arrivals.at(-1) as Arrival)) ? store.subjects.task(subject) : undefined;
  const task = await pollFor(look, APPLY_WAIT_MS);
  if (!task)
    throw new InboxError('workers_unavailable', 'The change is queued, but no worker has applied it yet');
  return task;
}

export async function syncTask(runtime: Runtime, ref: TaskRef): Promise<TaskRecord> {
  const remote = await open(runtime, ref);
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

export async function watchTask(
  runtime: Runtime,
  ref: TaskRef,
  options: TaskOptions = {},
): Promise<TaskRecord> {
  const { headers, ...terms } = validate(taskOptionsSchema, options);
  const remote = await open(runtime, ref, headers);
  const { agent, client, taskId, subject, head } = remote;
  // The task is fetched first, so that a wrong id leaves no webhook behind.
  const { state } = await client.getTask(taskId);

  await storeAccess(runtime, subject, { headers, session: client.session });

  const reason =
    whyNoWebhook(agent, client) ?? (isTerminal(state) ? 'The task had already ended' : undefined);
  const push =
    reason === undefined
      ? await registerWebhook(
          client,
          agent,
          taskId,
          await webhookFor(runtime, agent, taskId),
          'The task is watched',
        )
      : (head?.task?.push ?? { mode: 'polling', reason });
  const following = await followingFor(runtime, agent, client, push);
  const watch = newArrival(agent.name, 'inbox', {
    kind: 'watch',
    taskId,
    terms: { ...terms, traceparent: activeTraceparent() },
    ...following,
  });
  await runtime.intake.submit(watch);
  return applyAndRead(runtime, subject, [await fetchTask(remote)]);
}

export async function cancelTask(runtime: Runtime, ref: TaskRef): Promise<TaskRecord> {
  const { agent, client, taskId, subject, head } = await open(runtime, ref);
  const state = head?.task?.state ?? 'unknown';
  if (isTerminal(state) && state !== 'canceled')
    throw new InboxError('task_ended', `The task has already ended as ${state}`);
  if (state === 'canceled') return (await runtime.store.subjects.task(subject)) as TaskRecord;

  const asked = { kind: 'cancel-asked', taskId, at: isoTime(Date.now()) } as const;
  const answer = await client.cancelTask(taskId).catch(async (error: CallError) => {
    await runtime.intake.submit(newArrival(agent.name, 'inbox', { ...asked, error: error.message }));
    // The task has probably ended, or has been canceled after all, and we have not heard.
    if (error.rpcCode !== undefined || error.outcome === 'unknown') await fetchSoon(runtime, subject);
    throw error;
  });
  const answered = { ...newArrival(agent.name, 'response', answer), sinceSeq: head?.seq };
  // An agent that is still winding down may never push the end.
  const task = await applyAndRead(runtime, subject, [answered, newArrival(agent.name, 'inbox', asked)]);
  if (!isTerminal(answer.state)) await fetchSoon(runtime, subject);
  return task;
}
