// The only writer of requests. Senders, apply and `overdueRequests` all bring their news here.
import type { Write } from '../redis/connection/database.js';
import { unavailable } from '../redis/connection/faults.js';
import { isOutage, throughOutage } from '../redis/connection/outage.js';
import { keyOf, requestKey, type RequestRef } from '../redis/stores/requests.js';
import type { Runtime } from '../runtime.js';
import type { DueWork } from '../scheduling/due-work.js';
import { TIMINGS } from '../scheduling/timings.js';
import { pollFor } from '../support/async.js';
import { newArrival, taskSubject, type StoredRequest } from '../tasks/arrival.js';
import type { RequestLinks } from '../tasks/fold.js';
import type { RequestRecord } from '../tasks/records.js';
import { answeredOrThrow } from './errors.js';
import { noteDeadSender } from './queue-breaker.js';
import { nextRequest, type RequestNews } from './rules.js';

/** News that only the sender knows, so it must survive a failover. `overdueRequests` can rediscover any other news. */
const SENDERS_NEWS = new Set<RequestNews['kind']>(['answered', 'unanswered', 'retried']);

/** Applies news to a request, and resolves to the request as it then stands. */
export function note(
  { store }: Runtime,
  request: RequestRef,
  news: RequestNews,
): Promise<StoredRequest | undefined> {
  const update = (): Promise<StoredRequest | undefined> =>
    store.requests.update(keyOf(request), (stored) => {
      const next = nextRequest(stored, news, store.db.now());
      return next && { next };
    });
  return SENDERS_NEWS.has(news.kind) ? store.db.replicas.confirm(store.db.registry, update) : update();
}

/**
 * Waits until Redis's replicas have an attempt, and the webhook that it offers. False if a failover has undone either.
 * It waits through the failover, since only the new primary can tell.
 */
export function isReplicated(
  { store, settings }: Runtime,
  record: RequestRecord,
  webhookId?: string,
): Promise<boolean> {
  const isStored = async (): Promise<boolean> =>
    (await store.requests.get(keyOf(record)))?.rpcIds.includes(record.rpcId) === true &&
    (webhookId === undefined || (await store.webhooks.get(webhookId)) !== undefined);
  return throughOutage(
    () => store.db.replicas.keeps(store.db.registry, isStored),
    AbortSignal.timeout(Math.max(settings.agentTimeoutMs, TIMINGS.redis.outageTimeoutMs)),
  );
}

/**
 * Applies news that starts an attempt, together with other writes. Undefined if the request, or anything that
 * those writes depend on, has changed, or if a failover has undone the write: the sender must then read it again.
 */
export async function start(
  runtime: Runtime,
  request: RequestRef,
  news: RequestNews & { kind: 'begun' | 'taken' },
  alongside: Write,
): Promise<StoredRequest | undefined> {
  const { store, closing } = runtime;
  let tries = 0;
  const stored = await store.requests
    .update(keyOf(request), (current) => {
      tries += 1;
      const next = tries === 1 && nextRequest(current, news, store.db.now());
      return next ? { next, ...alongside } : undefined;
    })
    .catch((error: unknown) => {
      if (news.kind !== 'taken' || !isOutage(error)) throw error;
      // The write may have gone through. The request would then become unknown, though it never left.
      return throughOutage(() => store.requests.get(keyOf(request)), closing);
    });
  if (stored?.record.rpcId !== (news.kind === 'begun' ? news.attempt.record.rpcId : news.nextRpcId))
    return undefined;
  // An accepted queued request must survive a failover.
  // Waiting when a worker takes one keeps the next ones from leaving in a burst.
  return !stored.queued || (await isReplicated(runtime, stored.record)) ? stored : undefined;
}

/** Like `start` for a new messageId, as a write that goes with others. */
export function starting({ store }: Runtime, attempt: StoredRequest): Write {
  const first = nextRequest(undefined, { kind: 'begun', attempt }, store.db.now()) as StoredRequest;
  return store.requests.adding(keyOf(attempt.record), first);
}

/** Lets the request's task, or its subscribers, know how it stands. Saying the same twice gives one event. */
export function tellTask({ intake }: Runtime, { record, terms }: StoredRequest): Promise<void> {
  const { agent, taskId, contextId, rpcId, status } = record;
  const arrival = newArrival(agent, 'inbox', { kind: 'request', taskId, contextId, request: record, terms });
  return intake.submit({ ...arrival, id: `${rpcId}.${status}` });
}

/** Ends an attempt that has no answer, and emits its event. A push that answered it first wins. */
export async function noteUnanswered(
  runtime: Runtime,
  request: RequestRef,
  news: RequestNews & { kind: 'unanswered' | 'abandoned' | 'given-up' },
): Promise<StoredRequest | undefined> {
  const { rpcId } = news;
  const stored = await note(runtime, request, news);
  const isUntold =
    stored?.record.rpcId === rpcId &&
    stored.dueAt !== undefined &&
    /^(failed|unknown)$/.test(stored.record.status);
  if (!isUntold) return stored;
  await tellTask(runtime, stored);
  return note(runtime, request, { kind: 'told', rpcId });
}

async function takeOver(runtime: Runtime, { record, unrecorded, queued }: StoredRequest): Promise<void> {
  const { agent, taskId, rpcId, status } = record;
  if (unrecorded) {
    const { head, erased } = await runtime.store.subjects.read(taskSubject(agent, taskId as string));
    if (head ?? erased) await note(runtime, record, { kind: 'recorded' });
    return;
  }
  if (queued && status === 'pending') await noteDeadSender(runtime, agent);
  await noteUnanswered(runtime, record, { kind: 'abandoned', rpcId });
}

/** Finishes what senders that died have left undone. */
export function overdueRequests(runtime: Runtime): DueWork {
  const { db, requests } = runtime.store;
  return {
    name: 'overdue-requests',
    failure: 'Cannot take over requests; trying again',
    sets: [{ slot: db.registry, key: db.registry.requestsDue() }],
    concurrency: 500,
    run: async (key) => {
      const stored = await requests.get(key);
      return stored ? takeOver(runtime, stored) : Infinity;
    },
  };
}

/** The outcome of an attempt that another caller made, and may still be making. A queued one is not waited for. */
export async function firstOutcome(runtime: Runtime, stored: StoredRequest): Promise<RequestRecord> {
  const { store } = runtime;
  const { record, queued, dueAt = 0 } = stored;
  if (queued && (record.status === 'queued' || record.status === 'pending')) {
    if (await isReplicated(runtime, record)) return record;
    throw unavailable('a failover has undone the request');
  }
  const readOutcome = async (): Promise<StoredRequest | undefined> => {
    const current = await store.requests.get(keyOf(record));
    return current?.record.status === 'pending' ? undefined : current;
  };
  const ended =
    (await pollFor(readOutcome, store.db.clock.realMs(dueAt - store.db.now() + 1))) ??
    (await noteUnanswered(runtime, record, { kind: 'abandoned', rpcId: record.rpcId }));
  return answeredOrThrow((ended ?? stored).record);
}

/** What apply may ask of requests, and tell them. */
export function requestLinks(runtime: Runtime): RequestLinks {
  return {
    async originsOf(agent, messageIds) {
      const requests = await runtime.store.requests.getMany(messageIds.map((id) => requestKey(agent, id)));
      return new Map(requests.map(({ record, terms }) => [record.messageId, { ...record, terms }]));
    },
    async noteAnswers({ answered, head: { about } }) {
      const { agent, taskId, contextId } = about;
      for (const { messageId, arrival } of answered) {
        const message = arrival.update.kind === 'message' ? arrival.update.message : undefined;
        const isPushedMessage = message !== undefined && arrival.source === 'push';
        const answer = { taskId, contextId, message };
        await note(runtime, { agent, messageId }, { kind: 'answered', answer, isPushedMessage });
      }
    },
  };
}
