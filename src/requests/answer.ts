// From an agent's answer to a task that the inbox follows.
import { storeAccess, type Access } from '../agents/credentials.js';
import type { WebhookCredentials } from '../agents/types.js';
import { publicUrlOf } from '../agents/webhooks.js';
import { AgentClient } from '../client/client.js';
import { CallError } from '../client/errors.js';
import { errorFields } from '../config/logger.js';
import { NoRoomError } from '../intake/headroom.js';
import { gapOf } from '../intake/intake.js';
import { isTerminal, stateOf, type Update } from '../protocol/model.js';
import { fetchSoon } from '../recovery/sweeps.js';
import { throughOutage } from '../redis/connection/outage.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import { keyOf } from '../redis/stores/requests.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { pollFor } from '../support/async.js';
import { uniqueId } from '../support/ids.js';
import { compact } from '../support/objects.js';
import {
  newArrival,
  requestSubject,
  taskSubject,
  type Arrival,
  type Following,
  type StoredRequest,
} from '../tasks/arrival.js';
import type { Head } from '../tasks/head.js';
import type { PushSetup, RequestRecord } from '../tasks/records.js';
import { discardIfErased } from './erased.js';
import { followingFor, registerWebhook } from './following.js';
import { note } from './ledger.js';

const CONTINUES = 'The task continues another';

/** A message that the agent has answered. */
export interface Sent {
  agent: StoredAgent;
  client: AgentClient;
  request: StoredRequest;
  /** For a reply: its task, as it was before. */
  head?: Head;
  access: Access;
  webhook?: WebhookCredentials;
  /** Why a task that the message begins is offered no webhook. */
  whyNoWebhook?: string;
  /** Why the task has no known webhook, though its agent takes one. Default: it continues another task. */
  whyUnregistered?: string;
  /** Why the agent did not take the push config with the message. */
  refusal?: CallError;
  answer: Update;
  /** If the answer is the first event of a stream: the others. */
  rest?: AsyncGenerator<Update>;
}

/** Makes the function that logs a fault which the request survives. */
export function warnOf(
  { log }: Runtime,
  { agent, messageId }: RequestRecord,
  what: string,
): (error: unknown) => undefined {
  return (error) => {
    log.warn({ agent, messageId, ...errorFields(error) }, what);
  };
}

/** The task that the answer begins: that of a new message, or one that goes on from a reply's under another id. */
function newTaskIn({ request, answer }: Sent): string | undefined {
  return answer.kind === 'message' || answer.taskId === request.record.taskId ? undefined : answer.taskId;
}

export async function requireUsableIds({ store }: Runtime, sent: Sent): Promise<void> {
  const { answer } = sent;
  const { record } = sent.request;
  const fields = answer.kind === 'message' ? (['contextId', 'taskId'] as const) : (['contextId'] as const);
  for (const field of fields) {
    const [ours, theirs] = [record[field], answer[field]];
    if (ours === undefined || theirs === undefined || ours === theirs) continue;
    const message = `The agent answered with the ${field} "${theirs}", not "${ours}"`;
    throw new CallError('context_mismatch', 'failed', message);
  }
  const taskId = newTaskIn(sent);
  if (taskId === undefined) return;

  // An agent that counts its ids starts again when it restarts.
  const subject = taskSubject(record.agent, taskId);
  const isOurs = async (): Promise<boolean> => {
    const { head, erased } = await store.subjects.read(subject);
    const { contextId = answer.contextId } = head?.task ? head.about : {};
    const { messageId = record.messageId } = head?.task ?? {};
    if (erased || messageId !== record.messageId || contextId !== (answer.contextId ?? contextId))
      return false;
    // The other request's answer may still be in the queue.
    return store.requests.claimTask(subject, keyOf(record));
  };
  // If Redis cannot say, storing the answer matters more.
  if (await isOurs().catch(() => true)) return;
  const message = `The agent answered with the id of an earlier task, "${taskId}"`;
  throw new CallError('task_id_reused', 'failed', message);
}

/** If Redis has no room for the whole answer, the task's id is stored, and the rest is fetched when there is. */
async function submitAnswer(runtime: Runtime, arrival: Arrival): Promise<void> {
  const { kind, taskId, contextId } = arrival.update;
  try {
    await runtime.intake.submit(arrival, { waitMs: TIMINGS.sends.recordWaitMs });
  } catch (error) {
    if (!(error instanceof NoRoomError) || kind === 'message' || taskId === undefined) throw error;
    await runtime.intake.submit({
      ...arrival,
      update: { kind: 'status', taskId, contextId, state: 'unknown', status: {} },
      gap: gapOf(error, JSON.stringify(arrival.update).length),
    });
    await fetchSoon(runtime, taskSubject(arrival.agent, taskId));
  }
}

function firstPushSetup({ webhook, whyNoWebhook, whyUnregistered = CONTINUES, refusal }: Sent): PushSetup {
  if (webhook && refusal === undefined) return { mode: 'inline' };
  return { mode: 'polling', reason: refusal?.message ?? whyNoWebhook ?? whyUnregistered };
}

async function followingOf(runtime: Runtime, sent: Sent, push: PushSetup): Promise<Following> {
  const following = await followingFor(runtime, sent.agent, sent.client, push);
  return {
    ...following,
    // The sender's own stream does what a subscription would.
    stream: following.stream && !sent.rest,
    offeredUrl: sent.webhook && (await publicUrlOf(runtime)),
  };
}

/** Queues what the answer means, and resolves to the last arrival. Each step is safe to repeat. */
async function submitAll(runtime: Runtime, sent: Sent, arrivalId: string): Promise<Arrival> {
  const { store, intake } = runtime;
  const { agent, client, request, head, access, webhook, answer } = sent;
  const { messageId, rpcId, taskId: repliedTo } = request.record;
  const { contextId, taskId = repliedTo } = answer;
  const newTask = newTaskIn(sent);
  const following =
    newTask === undefined ? undefined : await followingOf(runtime, sent, firstPushSetup(sent));
  const response = {
    ...newArrival(agent.name, 'response', { ...answer, taskId } as Update),
    id: arrivalId,
    awaited: true,
    opensStream: sent.rest && true,
    isFromAdk: client.isFromAdk,
    // An answer about a known task needs no rpcId: the task's own tombstone catches an erasure.
    rpcId: repliedTo === undefined || newTask !== undefined ? rpcId : undefined,
  };
  const learnt = { session: client.session, tenant: access.tenant };

  if (repliedTo === undefined) {
    await storeAccess(runtime, requestSubject(agent.name, messageId), learnt);
    const bound =
      webhook && taskId !== undefined ? await store.webhooks.bind(webhook.id, taskId, contextId) : undefined;
    await submitAnswer(runtime, { ...response, messageId, following, gap: bound?.gap });
  } else if (newTask === undefined || !following) {
    await storeAccess(runtime, taskSubject(agent.name, repliedTo), learnt);
    await submitAnswer(runtime, { ...response, replyId: messageId, sinceSeq: request.afterSeq });
  } else {
    const { data, labels } = head?.about ?? {};
    const { deadlineMs, inputDeadlineMs, prompt, member, turns = 0 } = head?.task ?? {};
    const terms = {
      prompt,
      member,
      data,
      deadlineMs,
      inputDeadlineMs,
      ...compact(request.terms),
      labels: { ...labels, ...request.terms.labels },
    };
    const continues = { taskId: repliedTo, turns: turns + 1 };
    await storeAccess(runtime, taskSubject(agent.name, newTask), access);
    await intake.submit({
      rpcId,
      ...newArrival(agent.name, 'inbox', {
        kind: 'watch',
        taskId,
        contextId: contextId ?? request.record.contextId,
        terms,
        continues,
        ...following,
      }),
    });
    await submitAnswer(runtime, response);
    await intake.submit(
      newArrival(agent.name, 'inbox', { kind: 'continued', taskId: repliedTo, continuedAs: newTask }),
    );
  }
  return response;
}

/** Makes sure that an open task has a webhook. Some agents drop the one that went with the message without a word. */
async function securePushes(runtime: Runtime, sent: Sent, taskId: string): Promise<PushSetup | undefined> {
  const { agent, access, refusal, answer, webhook } = sent;
  if (isTerminal(stateOf(answer)) || sent.whyNoWebhook !== undefined) return undefined;

  // These calls must not keep the caller long.
  const signal = AbortSignal.timeout(
    Math.min(TIMINGS.agents.registerTimeoutMs, runtime.settings.agentTimeoutMs),
  );
  const client = await AgentClient.open(runtime, agent, { signal, taskId, access });
  if (!webhook) return registerWebhook(runtime, { agent, client, taskId }, sent.whyUnregistered ?? CONTINUES);
  if (refusal === undefined && (await client.hasPushConfig(taskId, webhook.pushNotificationConfig)))
    return undefined;
  const reason = refusal?.message ?? 'The agent ignored the push config that went with the message';
  return registerWebhook(runtime, { agent, client, taskId }, reason, webhook, refusal);
}

async function finish(runtime: Runtime, sent: Sent, response: Arrival, wasPushedTo: boolean): Promise<void> {
  const { agent, request } = sent;
  const taskId = newTaskIn(sent);
  const push = taskId !== undefined && !wasPushedTo && (await securePushes(runtime, sent, taskId));
  let last = response;
  if (push) {
    const following = await followingOf(runtime, sent, push);
    last = {
      ...newArrival(agent.name, 'inbox', { kind: 'watch', taskId, terms: {}, ...following }),
      awaited: true,
    };
    await runtime.intake.submit(last);
  }
  const isApplied = await pollFor(
    async () => (await runtime.store.subjects.hasApplied(last)) || undefined,
    TIMINGS.sends.recordWaitMs,
  );
  if (isApplied && taskId !== undefined) await note(runtime, request.record, { kind: 'recorded' });
}

/** Stores the answer, and resolves to the request. Only this process knows the task's id, so it waits for Redis. */
export async function recordAnswer(runtime: Runtime, sent: Sent): Promise<RequestRecord> {
  const { answer, webhook } = sent;
  const { record } = sent.request;
  const { contextId, taskId = record.taskId } = answer;
  const fields = { taskId, contextId, message: answer.kind === 'message' ? answer.message : undefined };
  const isContinuation = record.taskId !== undefined && taskId !== record.taskId;

  const arrivalId = uniqueId();
  let wasPushedTo: boolean | undefined;
  const unstored: RequestRecord = { ...record, status: 'answered', ...fields };
  const [response, stored] = await throughOutage(async () => {
    if (await discardIfErased(runtime, record, newTaskIn(sent))) return [];
    wasPushedTo ??=
      webhook !== undefined && (await runtime.store.webhooks.get(webhook.id))?.taskId !== undefined;
    return [
      await submitAll(runtime, sent, arrivalId),
      await note(runtime, record, { kind: 'answered', answer: fields, isContinuation }),
    ] as const;
  }, AbortSignal.timeout(runtime.settings.agentTimeoutMs));
  if (!response) return unstored;

  // The task is safe by now: if the rest fails, polling covers for it.
  await finish(runtime, sent, response, wasPushedTo === true).catch(
    warnOf(runtime, record, "Could not make sure of a task's pushes"),
  );
  await discardIfErased(runtime, record, newTaskIn(sent)).catch(
    warnOf(runtime, record, 'Could not check for an erasure'),
  );
  return stored?.record ?? unstored;
}
