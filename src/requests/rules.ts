// A request's states: queued ⇄ pending → answered | failed | unknown, and unknown → answered.
import { TIMINGS } from '../scheduling/timings.js';
import { compact } from '../support/objects.js';
import { isoTime } from '../support/text.js';
import type { StoredRequest } from '../tasks/arrival.js';
import { type RequestRecord } from '../tasks/records.js';

const RPC_IDS_KEPT = 20;
const MAX_CONFLICTS = 5;
const CANCELED = {
  code: 'request_canceled',
  message: 'The message was canceled before the agent took it',
} as const;

export type Answer = Pick<RequestRecord, 'taskId' | 'contextId' | 'message'>;

/** Something that has happened to a request. `rpcId` names the attempt that it is about. */
export type RequestNews =
  /** A new attempt is about to leave, or to be queued. `replaces` is what its sender found under the same messageId. */
  | { kind: 'begun'; attempt: StoredRequest; replaces?: RequestRecord; force?: boolean }
  /** A worker is about to send a queued request. */
  | { kind: 'taken'; rpcId: string; nextRpcId: string; dueAt: number }
  /** The agent refused the attempt before it began anything, and it goes again in another form. */
  | { kind: 'retried'; rpcId: string; nextRpcId: string }
  /** The response, or news of the task, shows that the agent has the message. */
  | { kind: 'answered'; answer: Answer; isPushedMessage?: boolean; isContinuation?: boolean }
  /** `mayPass`: nothing began, and the cause may pass by itself. */
  | {
      kind: 'unanswered';
      rpcId: string;
      status: 'failed' | 'unknown';
      error: RequestRecord['error'];
      mayPass?: boolean;
      /** The agent itself has refused it for now. That passes within moments or not at all, so it gets only a few tries. */
      isConflict?: boolean;
      /** The agent has refused it, and may be refusing all messages. The queue decides once it knows. */
      isKept?: boolean;
    }
  /** Its sender has not been heard of. */
  | { kind: 'abandoned'; rpcId: string }
  /** It is queued, and will never be sent. */
  | { kind: 'given-up'; rpcId: string; error: RequestRecord['error'] }
  /** The event for a failed or unknown attempt is in the queue. */
  | { kind: 'told'; rpcId: string }
  /** Its task has a record. */
  | { kind: 'recorded' }
  /** Someone no longer wants it. */
  | { kind: 'cancel' }
  /** Its task has been canceled or has ended, or the tries at canceling it have run out. */
  | { kind: 'cancel-done' };

type News<Kind> = RequestNews & { kind: Kind };

/** The agent made a task, but under ids that we cannot accept. Sending again would make a second. */
export function hasUnusableAnswer({ error }: Pick<RequestRecord, 'error'>): boolean {
  return error?.code === 'context_mismatch' || error?.code === 'task_id_reused';
}

/** Without `force`, a handler that runs again must not bring back a message that has been canceled. */
export function canResend(record: RequestRecord, force = false): boolean {
  if (record.status !== 'failed') return force && record.status === 'unknown';
  return !hasUnusableAnswer(record) && (force || record.cancelRequestedAt === undefined);
}

function changed(
  stored: StoredRequest,
  fields: Partial<RequestRecord>,
  now: number,
  dueAt?: number,
): StoredRequest {
  return { ...stored, dueAt, record: compact({ ...stored.record, ...fields, updatedAt: isoTime(now) }) };
}

function withRpcId(stored: StoredRequest, earlier: string[], rpcId: string): StoredRequest {
  return { ...stored, record: { ...stored.record, rpcId }, rpcIds: [...earlier.slice(-RPC_IDS_KEPT), rpcId] };
}

function begin(
  stored: StoredRequest | undefined,
  { attempt, replaces, force }: News<'begun'>,
): StoredRequest | undefined {
  if (stored?.record.rpcId !== replaces?.rpcId || (stored && !canResend(stored.record, force)))
    return undefined;
  return withRpcId(attempt, stored?.rpcIds ?? [], attempt.record.rpcId);
}

/** The response and the first push both bring this news. Whichever is second changes nothing. */
function answer(stored: StoredRequest, news: News<'answered'>, now: number): StoredRequest | undefined {
  const { record } = stored;
  // A task may follow a pushed message, so that message answers only a request whose response never came.
  if (hasUnusableAnswer(record) || (news.isPushedMessage && record.status !== 'unknown')) return undefined;
  const taskId = news.isContinuation ? news.answer.taskId : (record.taskId ?? news.answer.taskId);
  // If a task follows a direct message, the task is the answer and the message is dropped.
  const message = news.answer.message && (record.message ?? news.answer.message);
  const fields = {
    status: 'answered',
    taskId,
    contextId: record.contextId ?? news.answer.contextId,
    message,
    error: undefined,
  } as const;
  if (Object.entries(fields).every(([name, value]) => record[name as keyof RequestRecord] === value))
    return undefined;

  const isNewTask =
    taskId !== undefined && !message && (taskId !== record.taskId || record.message !== undefined);
  const unrecorded = isNewTask || stored.unrecorded;
  return {
    ...changed(stored, fields, now, unrecorded ? now + TIMINGS.sends.graceMs : undefined),
    unrecorded,
    afterSeq: news.isContinuation ? 0 : stored.afterSeq,
  };
}

function endAttempt(
  stored: StoredRequest,
  { status, error, mayPass, isConflict, isKept }: Omit<News<'unanswered'>, 'kind' | 'rpcId'>,
  now: number,
): StoredRequest {
  if (stored.mustCancel && status === 'failed' && !hasUnusableAnswer({ error }))
    return changed(stored, { status, error: CANCELED }, now, now + TIMINGS.sends.graceMs);
  if (isKept && status === 'failed' && stored.queued)
    return { ...changed(stored, { status: 'queued', error }, now), refusedAt: now };
  const isQueuedAgain =
    status === 'failed' &&
    mayPass &&
    now - (stored.queued?.firstTriedAt ?? -Infinity) < TIMINGS.sends.retryForMs;
  const conflicts = (stored.conflicts ?? 0) + Number(isConflict === true);
  if (!isQueuedAgain || conflicts >= MAX_CONFLICTS)
    return changed(stored, { status, error }, now, now + TIMINGS.sends.graceMs);
  return { ...changed(stored, { status: 'queued', error }, now), conflicts: conflicts || undefined };
}

function whileQueued(stored: StoredRequest, news: RequestNews, now: number): StoredRequest | undefined {
  if (news.kind === 'given-up') return endAttempt(stored, { status: 'failed', error: news.error }, now);
  if (news.kind !== 'taken') return undefined;
  const taken = changed(stored, { status: 'pending', error: undefined }, now, news.dueAt);
  return withRpcId(
    { ...taken, queued: { firstTriedAt: now, ...stored.queued } },
    stored.rpcIds,
    news.nextRpcId,
  );
}

function whilePending(stored: StoredRequest, news: RequestNews, now: number): StoredRequest | undefined {
  const { dueAt = 0 } = stored;
  if (news.kind === 'retried')
    return stored.mustCancel ? undefined : withRpcId(stored, stored.rpcIds, news.nextRpcId);
  if (news.kind === 'unanswered') return endAttempt(stored, news, now);
  if (news.kind !== 'abandoned' || dueAt > now) return undefined;
  const message = 'The process that was sending this stopped before the agent answered';
  return endAttempt(stored, { status: 'unknown', error: { code: 'outcome_unknown', message } }, now);
}

/** A queued request fails at once. Any other is marked, so that its task is canceled as soon as that is known. */
function cancel(stored: StoredRequest, now: number): StoredRequest | undefined {
  const { status, message, inReplyTo } = stored.record;
  const isOver = status === 'failed' || (message !== undefined && inReplyTo === undefined);
  if (isOver || stored.mustCancel) return undefined;
  const record = { ...stored.record, cancelRequestedAt: isoTime(now) };
  if (status !== 'queued') return { ...stored, record, mustCancel: true };
  // It is due at once, so that a worker emits its event.
  return changed({ ...stored, record }, { status: 'failed', error: CANCELED }, now, now);
}

/** The rules for a request, as one pure function. Undefined if the news changes nothing. */
export function nextRequest(
  stored: StoredRequest | undefined,
  news: RequestNews,
  now: number,
): StoredRequest | undefined {
  if (news.kind === 'begun') return begin(stored, news);
  if (!stored) return undefined;
  if (news.kind === 'answered') return answer(stored, news, now);
  if (news.kind === 'cancel') return cancel(stored, now);
  if (news.kind === 'cancel-done')
    return stored.mustCancel ? { ...stored, mustCancel: undefined } : undefined;
  if (news.kind === 'recorded')
    return stored.unrecorded ? { ...stored, unrecorded: undefined, dueAt: undefined } : undefined;

  const { rpcId, status } = stored.record;
  if (rpcId !== news.rpcId || status === 'answered') return undefined;
  if (status === 'queued') return whileQueued(stored, news, now);
  if (status === 'pending') return whilePending(stored, news, now);
  return news.kind === 'told' && stored.dueAt !== undefined ? { ...stored, dueAt: undefined } : undefined;
}
