// A request's states: pending → answered | failed | unknown, and unknown → answered.
import { compact } from '../support/objects.js';
import { isoTime } from '../support/text.js';
import type { StoredRequest } from '../tasks/arrival.js';
import type { RequestRecord } from '../tasks/records.js';

/** How long the sender has to tell the task of a failure, before reconcile does. */
const TELL_MS = 5000;
const RPC_IDS_KEPT = 20;

export type Answer = Pick<RequestRecord, 'taskId' | 'contextId' | 'message'>;

/** Something that has happened to a request. `rpcId` names the attempt that it is about. */
export type RequestNews =
  /** A new attempt is about to leave. `replaces` is what its sender found under the same messageId. */
  | { kind: 'begun'; attempt: StoredRequest; replaces?: RequestRecord }
  /** The agent refused the attempt before it began anything, and it goes again in another form. */
  | { kind: 'retried'; rpcId: string; nextRpcId: string }
  /** The response, or news of the task, shows that the agent has the message. */
  | { kind: 'answered'; answer: Answer; isPushedMessage?: boolean }
  | { kind: 'unanswered'; rpcId: string; status: 'failed' | 'unknown'; error: RequestRecord['error'] }
  /** The event for a failed or unknown attempt is in the queue. */
  | { kind: 'told'; rpcId: string };

/** The agent made a task, but under ids that we cannot accept. Sending again would make a second. */
export function hasUnusableAnswer({ error }: Pick<RequestRecord, 'error'>): boolean {
  return error?.code === 'context_mismatch' || error?.code === 'task_id_reused';
}

export function canResend(record: RequestRecord): boolean {
  return record.status === 'failed' && !hasUnusableAnswer(record);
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
  { attempt, replaces }: RequestNews & { kind: 'begun' },
): StoredRequest | undefined {
  if (stored?.record.rpcId !== replaces?.rpcId || (stored && !canResend(stored.record))) return undefined;
  return withRpcId(attempt, stored?.rpcIds ?? [], attempt.record.rpcId);
}

/** The response and the first push both bring this news. Whichever is second changes nothing. */
function answer(
  stored: StoredRequest,
  news: RequestNews & { kind: 'answered' },
  now: number,
): StoredRequest | undefined {
  const { record } = stored;
  // A task may follow a pushed message, so that message answers only a request whose response never came.
  if (hasUnusableAnswer(record) || (news.isPushedMessage && record.status !== 'unknown')) return undefined;
  const { taskId = news.answer.taskId, contextId = news.answer.contextId } = record;
  // News of a task shows that a message before it was not the whole answer.
  const message = news.answer.message && (record.message ?? news.answer.message);
  const fields = { status: 'answered', taskId, contextId, message, error: undefined } as const;
  const isKnown = Object.entries(fields).every(
    ([name, value]) => record[name as keyof RequestRecord] === value,
  );
  return isKnown ? undefined : changed(stored, fields, now);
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
  if (stored.record.rpcId !== news.rpcId) return undefined;

  const isPending = stored.record.status === 'pending';
  if (news.kind === 'told')
    return isPending || stored.dueAt === undefined ? undefined : { ...stored, dueAt: undefined };
  if (!isPending) return undefined;
  if (news.kind === 'retried') return withRpcId(stored, stored.rpcIds, news.nextRpcId);
  return changed(stored, { status: news.status, error: news.error }, now, now + TELL_MS);
}
