import { accessOf, storeAccess, type Access } from '../agents/credentials.js';
import { requireAgent } from '../agents/registry.js';
import { readTaskRef } from '../agents/task-refs.js';
import { AgentClient } from '../client/client.js';
import { CallError } from '../client/errors.js';
import { isTerminal, type SnapshotUpdate } from '../protocol/model.js';
import { fetchSoon } from '../recovery/sweeps.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import type { Runtime } from '../runtime.js';
import { pollFor } from '../support/async.js';
import { InboxError } from '../support/errors.js';
import { isoTime, messageOf } from '../support/text.js';
import { activeTraceparent } from '../support/tracing.js';
import { validate } from '../support/validate.js';
import { newArrival, type Arrival } from '../tasks/arrival.js';
import { fetchStart, type Head } from '../tasks/head.js';
import type { PushSetup, TaskRecord, TaskRef } from '../tasks/records.js';
import { tidyIfErased } from './erased.js';
import { followingFor, registerWebhook, webhookFor, whyNoWebhook } from './following.js';
import { requireRoomForLabels } from './labels.js';
import { taskOptionsSchema, type TaskOptions } from './options.js';

const APPLY_WAIT_MS = 10_000;

interface RemoteTask {
  agent: StoredAgent;
  client: AgentClient;
  taskId: string;
  subject: string;
  head: Head | undefined;
}

const erasedError = (): InboxError => new InboxError('not_found', 'This task has been erased');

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
  if (erased) throw erasedError();
  const access = { ...(await accessOf(runtime, subject, head)), ...(headers && { headers }) };
  return { agent, taskId, subject, head, client: await AgentClient.open(runtime, agent, { taskId, access }) };
}

/** Queues the arrivals, and resolves to the record once it shows them. */
export async function applyAndRead(
  runtime: Runtime,
  subject: string,
  arrivals: Arrival[],
): Promise<TaskRecord> {
  const { store, intake } = runtime;
  for (const arrival of arrivals) await intake.submit({ ...arrival, awaited: true });
  const look = async (): Promise<TaskRecord | undefined> => {
    if (await tidyIfErased(runtime, subject)) throw erasedError();
    const isApplied = await store.subjects.hasApplied(arrivals.at(-1) as Arrival);
    return isApplied ? store.subjects.task(subject) : undefined;
  };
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
  requireRoomForLabels(head?.about.labels, terms.labels);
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
  if (await tidyIfErased(runtime, subject)) throw erasedError();
  await runtime.intake.submit(watch);
  return applyAndRead(runtime, subject, [await fetchTask(remote)]);
}

/** The record of a task that has nothing left to cancel. A lost one may still be running. */
async function recordIfEnded({ store }: Runtime, subject: string): Promise<TaskRecord | undefined> {
  const task = (await store.subjects.head(subject))?.task;
  const hasEnded = task && (isTerminal(task.state) || task.continuedAs !== undefined);
  return hasEnded ? store.subjects.task(subject) : undefined;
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
  const remote = await open(runtime, ref);
  const { agent, client, taskId, subject, head } = remote;

  const asked = { kind: 'cancel-asked', taskId, at: isoTime(Date.now()) } as const;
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
