import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { readAccess } from '../agents/credentials.js';
import { rateWaitMs, whyNoPlace } from '../agents/queue-state.js';
import { AgentClient } from '../client/client.js';
import { CallError } from '../client/errors.js';
import { faultReporter } from '../config/logger.js';
import { NoRoomError } from '../intake/headroom.js';
import type { Part } from '../protocol/model.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import { perInbox, type Runtime } from '../runtime.js';
import { afterFailure, beginProbe, type Breaker } from '../scheduling/breaker.js';
import type { DueWork } from '../scheduling/due-work.js';
import { TIMINGS } from '../scheduling/timings.js';
import { requestSubject, type StoredRequest } from '../tasks/arrival.js';
import type { RequestRecord } from '../tasks/records.js';
import { extrasIn } from './attempt.js';
import { Dispatch, senderDueAt } from './dispatch.js';
import { noteUnanswered, start } from './ledger.js';
import { noteQueuedAnswer } from './queue-breaker.js';
import { hasWaitedTooLong, QueueChooser } from './queue-choice.js';

/** After this many probes, which take about a minute, a 500 to the harmless call no longer holds the queue. */
const PROBES_BEFORE_A_MESSAGE = 8;

const choosersOf = perInbox(
  (runtime) =>
    new LRUCache<string, QueueChooser>({
      max: 10_000,
      memoMethod: (agent) => new QueueChooser(runtime, agent),
    }),
);

/** Fails a queued request. Resolves to 0, since the next request need not wait. */
async function giveUp(
  runtime: Runtime,
  { record }: StoredRequest,
  error: RequestRecord['error'],
): Promise<number> {
  await noteUnanswered(runtime, record, { kind: 'given-up', rpcId: record.rpcId, error });
  return 0;
}

async function openClient(
  runtime: Runtime,
  agent: StoredAgent,
  { record }: StoredRequest,
): Promise<AgentClient> {
  const access = await readAccess(runtime, requestSubject(agent.name, record.messageId));
  return AgentClient.open(runtime, agent, { access, isForSend: true });
}

/** Makes a harmless call to an agent that was away, since a message that meets an outage may get an unknown outcome. */
async function isStillAway(
  runtime: Runtime,
  agent: StoredAgent,
  request: StoredRequest,
  { probes }: Breaker,
): Promise<boolean> {
  const error = await openClient(runtime, agent, request).then(
    (client) => client.whyAway(),
    // The send meets any other fault too, and reports it.
    (thrown: unknown) => (thrown instanceof CallError && thrown.mayPass ? thrown : undefined),
  );
  // Some agents answer 500 whenever they do not know a task, so in the end only a message can tell.
  if (!error || (error.status === 500 && probes >= PROBES_BEFORE_A_MESSAGE)) return false;
  await runtime.store.breakers.change(agent.name, '', (all, _standing, now) => {
    all.away &&= afterFailure(all.away, { cause: 'unreachable', message: error.message }, now);
  });
  return true;
}

async function send(
  runtime: Runtime,
  agent: StoredAgent,
  taken: StoredRequest,
  parts: Part[],
): Promise<void> {
  const { messageId, contextId, referenceTaskIds } = taken.record;
  const message = { messageId, contextId, referenceTaskIds, parts, ...extrasIn(taken.queued ?? {}) };
  const { status } = await new Dispatch(runtime, agent, taken, message).run();
  if (status === 'answered') await noteQueuedAnswer(runtime, taken);
}

/** Sends the next request if it may go now. Resolves to how long to wait before the next. Infinity: until it is woken. */
async function step(
  runtime: Runtime,
  oldest: StoredRequest,
  onError: (error: unknown) => void,
  warnHeld: (why: string) => void,
): Promise<number> {
  const { store, intake } = runtime;
  const name = oldest.record.agent;
  const [agent, sent, breakers, isHeld] = await Promise.all([
    store.agents.get(name),
    store.sendCounts.get(name),
    store.breakers.get(name),
    store.requests.isQueueHeld(),
  ]);
  if (!agent)
    return giveUp(runtime, oldest, {
      code: 'agent_deleted',
      message: 'The agent has been deleted from the inbox',
    });
  if (isHeld) {
    warnHeld('The queue is held; run "a2a-inbox queue release"');
    return Infinity;
  }
  const { away } = breakers ?? {};
  if (away && hasWaitedTooLong(oldest, away, store.db.now()))
    return giveUp(runtime, oldest, {
      code: 'agent_unreachable',
      message: 'The agent has not answered for a day',
    });

  const choice = await choosersOf(runtime).memo(name).next(oldest, breakers);
  if (choice.action === 'wait') return choice.ms;
  if (choice.action === 'fail') return giveUp(runtime, choice.request, choice.error);
  const { request, credentials } = choice;
  const waitMs = Math.max(rateWaitMs(agent, sent, store.db.now()), (away?.probeAt ?? 0) - store.db.now());
  if (waitMs > 0) return waitMs;
  if ((await whyNoPlace(runtime, agent)) !== undefined) return Infinity;
  if (!(await intake.hasRoom())) throw new NoRoomError(false);

  if (away ?? breakers?.byCredentials[credentials]?.breaker) {
    await store.breakers.change(name, credentials, (all, standing, now) => {
      all.away &&= beginProbe(all.away, now);
      standing.breaker &&= beginProbe(standing.breaker, now);
    });
    if (away && (await isStillAway(runtime, agent, request, away))) return 0;
  }

  // With the card at hand, the send leaves when the rate allows it and no later. It reports any fault itself.
  if (agent.maxSendsPerSecond !== undefined) await openClient(runtime, agent, request).catch(() => undefined);
  const { parts } = await store.requests.withParts(request);
  const next = { taken: (sent?.taken ?? 0) + 1, takenAt: store.db.now() };
  const news = {
    kind: 'taken',
    rpcId: request.record.rpcId,
    nextRpcId: randomUUID(),
    dueAt: senderDueAt(runtime),
  } as const;
  if (runtime.closing.aborted) return 0;
  const taken = await start(runtime, request.record, news, store.sendCounts.replacing(name, sent, next));
  const sending = taken && send(runtime, agent, taken, parts).catch(onError);
  // `close()` does not know of a send that began after it was called. It does wait for this step, so wait here.
  if (runtime.closing.aborted) await sending;
  return 0;
}

/**
 * Sends each agent's queued requests, oldest first and within its limits. A queue that must wait costs nothing: it is
 * woken by a new request, the end of a call or a task, and any change to the agent, its breakers or the hold.
 */
export function sendQueues(runtime: Runtime): DueWork {
  const { db, requests } = runtime.store;
  const failure = 'Cannot send queued requests; trying again';
  const onError = faultReporter(runtime.log, failure);
  const warnHeld = faultReporter(runtime.log, 'Queued requests are waiting');
  return {
    name: 'send',
    failure,
    sets: [{ slot: db.registry, key: db.registry.queuedAgents() }],
    // An agent that is away keeps its place for as long as a probe takes, and must not hold up the others.
    concurrency: 1000,
    run: async (agent, { signal }) => {
      while (!signal.aborted) {
        const oldest = await requests.oldestQueued(agent);
        if (!oldest) return Infinity;
        const waitMs = await step(runtime, oldest, onError, warnHeld);
        if (waitMs > 0) return db.now() + Math.min(waitMs, TIMINGS.sends.recheckQueueMs);
      }
      return db.now();
    },
  };
}

/** Stops or resumes all queued sends, in every process. After a restore, the queues may hold requests that were sent. */
export async function setQueueHeld({ store }: Runtime, held: boolean): Promise<{ held: boolean }> {
  await store.requests.setQueueHeld(held);
  return { held };
}
