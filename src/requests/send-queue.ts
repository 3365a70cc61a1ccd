import { randomUUID } from 'node:crypto';
import { readAccess } from '../agents/credentials.js';
import { AgentClient } from '../client/client.js';
import { CallError } from '../client/errors.js';
import type { Part } from '../protocol/model.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import type { Runtime } from '../runtime.js';
import { Bell } from '../support/loop.js';
import { requestSubject, type StoredRequest } from '../tasks/arrival.js';
import type { RequestRecord } from '../tasks/records.js';
import { Dispatch, senderDueAt } from './dispatch.js';
import { closeGate, OPEN_GATE, openGate } from './gate.js';
import { noteUnanswered, start } from './ledger.js';
import { RETRY_FOR_MS } from './rules.js';

const LOOK_MS = 200;
/** How many calls to one agent may be open, if it has no `maxOpenTasks`. */
const DEFAULT_AT_ONCE = 16;
/** A turn ends after this long, so that the agent's queue can pass to another worker. */
const TURN_MS = 30_000;

function giveUp(
  runtime: Runtime,
  { record }: StoredRequest,
  error: RequestRecord['error'],
): Promise<unknown> {
  return noteUnanswered(runtime, record, { kind: 'given-up', rpcId: record.rpcId, error });
}

async function openClient(
  runtime: Runtime,
  agent: StoredAgent,
  { record }: StoredRequest,
): Promise<AgentClient | undefined> {
  const access = await readAccess(runtime, requestSubject(agent.name, record.messageId));
  try {
    return await AgentClient.open(runtime, agent, { access });
  } catch (error) {
    if (error instanceof CallError && error.mayPass) return undefined;
    throw error;
  }
}

/** Makes a harmless call to an agent that was down. */
async function probe(
  runtime: Runtime,
  agent: StoredAgent,
  oldest: StoredRequest,
  downSince: number,
): Promise<void> {
  const isAnswering = await openClient(runtime, agent, oldest).then(
    (client) => client?.isAnswering(),
    // The next send meets this fault too, and reports it.
    () => true,
  );
  if (isAnswering) return openGate(runtime, agent.name, false);
  const waitingSince = Math.max(downSince, Date.parse(oldest.record.createdAt));
  if (runtime.store.db.now() - waitingSince < RETRY_FOR_MS) return closeGate(runtime, agent.name);
  await giveUp(runtime, oldest, {
    code: 'agent_unreachable',
    message: 'The agent has not answered for a day',
  });
}

async function hasPlace({ store }: Runtime, { name, maxOpenTasks }: StoredAgent): Promise<boolean> {
  // In this order, since a request counts as pending until its task counts as open.
  const { pending } = await store.requests.counts([name]);
  if (maxOpenTasks === undefined) return pending < DEFAULT_AT_ONCE;
  return (
    pending < maxOpenTasks &&
    pending + (await store.taskIndex.count({ agent: name, open: true })) < maxOpenTasks
  );
}

async function send(
  runtime: Runtime,
  agent: StoredAgent,
  taken: StoredRequest,
  parts: Part[],
): Promise<void> {
  const { messageId, contextId, referenceTaskIds } = taken.record;
  const { firstTriedAt: _firstTriedAt, ...extras } = taken.queued ?? {};
  const { status } = await new Dispatch(runtime, agent, taken, {
    messageId,
    contextId,
    referenceTaskIds,
    parts,
    ...extras,
  }).run();
  if (status === 'answered') await openGate(runtime, agent.name, true);
}

/** Sends the oldest request if it may go now. Resolves to how long to wait before the next. */
async function step(
  runtime: Runtime,
  oldest: StoredRequest,
  onDone: (error?: unknown) => void,
): Promise<number> {
  const { store } = runtime;
  const name = oldest.record.agent;
  const [agent, read, heldMs, isHeld] = await Promise.all([
    store.agents.get(name),
    store.sendGates.get(name),
    store.agents.heldMs(name),
    store.deployment.isQueueHeld(),
  ]);
  if (!agent) {
    await giveUp(runtime, oldest, {
      code: 'agent_deleted',
      message: 'The agent has been deleted from the inbox',
    });
    return 0;
  }
  const gate = read ?? OPEN_GATE;
  const waitMs = Math.max(isHeld ? LOOK_MS : 0, heldMs, gate.nextAt - store.db.now());
  if (waitMs > 0) return waitMs;
  if (gate.downSince !== undefined) {
    await probe(runtime, agent, oldest, gate.downSince);
    return 0;
  }
  if (!(await hasPlace(runtime, agent)) || !(await runtime.intake.hasRoom())) return LOOK_MS;

  // With the card at hand, the send leaves when the rate allows it and no later. It reports any fault itself.
  if (agent.maxSendsPerSecond !== undefined) await openClient(runtime, agent, oldest).catch(() => undefined);
  const { parts } = await store.requests.withParts(oldest);
  const now = store.db.now();
  const next = {
    ...gate,
    taken: gate.taken + 1,
    nextAt: now + Math.ceil(1000 / (agent.maxSendsPerSecond ?? Infinity)),
  };
  const news = {
    kind: 'taken',
    rpcId: oldest.record.rpcId,
    nextRpcId: randomUUID(),
    dueAt: senderDueAt(runtime),
  } as const;
  const taken = await start(runtime, oldest.record, news, store.sendGates.replacing(name, read, next));
  if (taken) send(runtime, agent, taken, parts).then(() => onDone(), onDone);
  return 0;
}

/** Sends one agent's queued requests, oldest first and within its limits, until none is left or the turn is over. */
export async function takeTurn(
  runtime: Runtime,
  agent: string,
  onError: (error: unknown) => void,
): Promise<void> {
  const bell = new Bell();
  const onDone = (error?: unknown): void => (error === undefined ? bell.ring() : onError(error));
  for (const endsAt = performance.now() + TURN_MS; performance.now() < endsAt && !runtime.closing.aborted;) {
    const oldest = await runtime.store.requests.oldestQueued(agent);
    if (!oldest) return;
    const waitMs = await step(runtime, oldest, onDone);
    if (waitMs > 0) await bell.wait(Math.min(waitMs, 1000));
  }
}

/** Stops or resumes all queued sends, in every process. After a restore, the queues may hold requests that were sent. */
export async function setQueueHeld({ store }: Runtime, held: boolean): Promise<{ held: boolean }> {
  await store.deployment.setQueueHeld(held);
  return { held };
}
