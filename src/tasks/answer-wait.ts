// A push on a shared webhook does not say which send it belongs to, and it can beat the answer that does. Until that
// answer comes, the task lacks its `data` and `labels`, so its news waits. These rules say which news, and how long.
import { isStop } from '../protocol/model.js';
import { backoffByAge } from '../scheduling/backoff.js';
import { TIMINGS } from '../scheduling/timings.js';
import type { Arrival, StoredRequest } from './arrival.js';
import { receiptKey } from './dedupe-keys.js';
import type { Loaded } from './draft.js';
import { phaseOf } from './phase.js';
import type { RequestRecord } from './records.js';

/** All that has waited is applied at once, in one worker's memory. */
export const MAX_WAITING_BYTES = 32 << 20;

/** Stored beside a task's parked arrivals. */
export interface AnswerWait {
  startedAt: number;
  until: number;
  /** Sends that left after this time cannot have begun the task. */
  sentBy: number;
  contextId?: string;
  /** The size of the parked arrivals. */
  bytes: number;
  /** A send has been answered with this task, and that answer is in the queue. */
  isAnswered?: boolean;
}

/** Whether this arrival says whose the task is, or has a caller who must not be kept waiting. */
export function endsWait({ source, messageId, update, quarantine, awaited }: Arrival): boolean {
  const namesSend = messageId !== undefined && quarantine === undefined && update.kind !== 'message';
  return namesSend || source === 'response' || update.kind === 'watch' || awaited === true;
}

/**
 * The arrival that must wait if a send is unanswered: the first news of a task. An agent that blocks answers only
 * when the task stops, which can be long after that wait has run out. So a question or an end waits again.
 */
export function arrivalThatMayWait({ head, seen }: Loaded, arrivals: Arrival[]): Arrival | undefined {
  const task = head?.task;
  if (task && (task.messageId !== undefined || task.push || phaseOf(task) !== 'open')) return undefined;
  return arrivals.find((arrival) => {
    const { source, update, messageId } = arrival;
    if (update.taskId === undefined || messageId !== undefined || seen.has(receiptKey(arrival))) return false;
    if (!task) return source === 'push';
    return 'state' in update && isStop(update.state);
  });
}

/** When the request left. A queued one leaves long after it was made. */
export function leftAt({ status, createdAt, updatedAt }: RequestRecord): number {
  return Date.parse(status === 'pending' ? updatedAt : createdAt);
}

/** Whether this request's call may still be open, and may have begun the task. A reply can begin one, but not its own. */
export function mayBegin(
  request: RequestRecord,
  taskId: string,
  { sentBy, contextId }: Pick<AnswerWait, 'sentBy' | 'contextId'>,
): boolean {
  // A call stays open after its caller has been told that it timed out.
  const isOpen =
    request.status === 'pending' || (request.status === 'unknown' && request.error?.code === 'agent_timeout');
  const isInContext =
    request.contextId === undefined || (contextId ?? request.contextId) === request.contextId;
  return isOpen && isInContext && request.taskId !== taskId && leftAt(request) <= sentBy;
}

/** For a request that has a task: whether it began that task, and did not merely reply to it. */
export function hasBegunItsTask({ record, unrecorded }: StoredRequest): boolean {
  return record.inReplyTo === undefined || unrecorded === true;
}

/** When to check again whether the sends have been answered. Each pause is half of the wait so far. */
export function nextCheck({ startedAt, until }: AnswerWait, now: number): number {
  return Math.min(now + backoffByAge(now - startedAt, TIMINGS.apply.answerCheck), until);
}
