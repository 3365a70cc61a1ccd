// The only writer of requests. Senders, apply and reconcile all bring their news here.
import type { Part } from '../protocol/model.js';
import { Store } from '../redis/store.js';
import { requestKey } from '../redis/stores/requests.js';
import type { Runtime } from '../runtime.js';
import { pollFor } from '../support/async.js';
import { newArrival, type StoredRequest } from '../tasks/arrival.js';
import type { RequestLinks } from '../tasks/fold.js';
import type { RequestRecord } from '../tasks/records.js';
import { answeredOrThrow } from './errors.js';
import { nextRequest, type RequestNews } from './rules.js';

type RequestRef = Pick<RequestRecord, 'agent' | 'messageId'>;

export const keyOf = ({ agent, messageId }: RequestRef): string => requestKey(agent, messageId);

/** Applies news to a request, and resolves to the request as it then stands. */
export function note(
  { store }: Runtime,
  request: RequestRef,
  news: RequestNews,
): Promise<StoredRequest | undefined> {
  return store.requests.update(keyOf(request), (stored) => {
    const next = nextRequest(stored, news, store.db.now());
    return next && { next };
  });
}

/**
 * Stores a new attempt. False if its messageId no longer holds `replaces`, or if another reply than
 * `earlierReply` has claimed its question meanwhile.
 */
export async function begin(
  { store }: Runtime,
  attempt: StoredRequest,
  parts: Part[],
  replaces?: StoredRequest,
  earlierReply?: StoredRequest,
): Promise<boolean> {
  let tries = 0;
  const stored = await store.requests.update(keyOf(attempt.record), (current) => {
    // After a conflict, the sender must look again at what it would replace.
    tries += 1;
    const next =
      tries === 1 &&
      nextRequest(current, { kind: 'begun', attempt, replaces: replaces?.record }, store.db.now());
    return next ? { next, ...store.requests.beginning(next, parts, earlierReply) } : undefined;
  });
  return stored?.record.rpcId === attempt.record.rpcId;
}

/** Lets the request's task, or its subscribers, know how it stands. Saying the same twice gives one event. */
export function tellTask({ intake }: Runtime, { record, terms }: StoredRequest): Promise<void> {
  const { agent, taskId, contextId, rpcId, status } = record;
  const arrival = newArrival(agent, 'inbox', { kind: 'request', taskId, contextId, request: record, terms });
  return intake.submit({ ...arrival, id: `${rpcId}.${status}` });
}

/** Ends an attempt that is still pending, and emits its event. A push that answered it first wins. */
export async function noteUnanswered(
  runtime: Runtime,
  attempt: RequestRecord,
  status: 'failed' | 'unknown',
  error: RequestRecord['error'],
): Promise<StoredRequest | undefined> {
  const { rpcId } = attempt;
  const stored = await note(runtime, attempt, { kind: 'unanswered', rpcId, status, error });
  if (stored?.record.rpcId !== rpcId || stored.dueAt === undefined) return stored;
  await tellTask(runtime, stored);
  return note(runtime, attempt, { kind: 'told', rpcId });
}

function noteAbandoned(runtime: Runtime, request: RequestRecord): Promise<StoredRequest | undefined> {
  const message = 'The process that was sending this stopped before the agent answered';
  return noteUnanswered(runtime, request, 'unknown', { code: 'outcome_unknown', message });
}

/** Finishes what senders that died have left undone. */
export async function takeOverDueRequests(runtime: Runtime, limit: number): Promise<void> {
  const { requests } = runtime.store;
  const due = await requests.getMany(await requests.takeDue(limit));
  await Promise.all(due.map(({ record }) => noteAbandoned(runtime, record)));
}

/** The outcome of an attempt that another caller made, and may still be making. */
export async function firstOutcome(runtime: Runtime, stored: StoredRequest): Promise<RequestRecord> {
  const { store } = runtime;
  const look = async (): Promise<StoredRequest | undefined> => {
    const current = await store.requests.get(keyOf(stored.record));
    return current?.record.status === 'pending' ? undefined : current;
  };
  const ended =
    (await pollFor(look, (stored.dueAt ?? 0) - store.db.now())) ??
    (await noteAbandoned(runtime, stored.record));
  return answeredOrThrow((ended ?? stored).record);
}

export async function removeRequest(store: Store, { record, webhookId }: StoredRequest): Promise<void> {
  if (webhookId !== undefined) await store.webhooks.delete(webhookId);
  await store.requests.delete(keyOf(record));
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
        await note(
          runtime,
          { agent, messageId },
          { kind: 'answered', answer: { taskId, contextId, message }, isPushedMessage },
        );
      }
    },
  };
}
