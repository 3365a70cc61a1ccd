import { isTerminal, isWaiting } from '../protocol/model.js';
import type { Draft } from './draft.js';
import { awaitsFirstPush, wantsStream } from './following-rules.js';
import type { TaskHead } from './head.js';

const POLL_AFTER_MS = 60_000;
const POLL_WITHOUT_PUSH_MS = 2_000;
/** A stream can stall without breaking. */
const POLL_BEHIND_STREAM_MS = 15_000;
/** The pause between polls grows to this many times the first. */
const MAX_BACKOFF = 15;
/** How long to wait for chunks that may be in flight. */
const DEBOUNCE_MS = 500;
const RECHECK_NOT_FOUND_MS = 5_000;
const CONFIRM_RETRY_MS = 125;
const MAX_CONFIRM_RETRY_MS = 3_600_000;

const MAX_HELD_RETRY_MS = 15_000;
/** The pause between tries at a task that cannot be fetched doubles from the first of these to the second. */
const BLOCKED_RETRY_MS = 150_000;
const MAX_BLOCKED_RETRY_MS = 21_600_000;

export function waitingOn(task: TaskHead): 'agent' | 'input' {
  return isWaiting(task.state) && task.replyId === undefined ? 'input' : 'agent';
}

/** When the present turn becomes overdue, if it can. */
export function deadlineOf({ task, circumstances }: Draft): number | undefined {
  if (task.endedAt !== undefined || task.overdueAt !== undefined) return undefined;
  const setting = waitingOn(task) === 'input' ? 'inputDeadlineMs' : 'deadlineMs';
  const limit = task[setting] ?? circumstances.agent[setting];
  return limit === undefined ? undefined : task.turnAt + limit;
}

function backOff({ task: { polling }, arrival, now }: Draft, firstMs: number, maxMs: number): number {
  if (arrival.source !== 'poll') return polling.at ?? now;
  polling.fruitless += 1;
  return now + Math.min(firstMs * 2 ** polling.fruitless, maxMs);
}

function nextConfirmation(draft: Draft): number {
  const { task, held, now } = draft;
  if (isTerminal(held.head?.task?.state ?? 'unknown'))
    return backOff(draft, CONFIRM_RETRY_MS, task.heldEnd ? MAX_HELD_RETRY_MS : MAX_CONFIRM_RETRY_MS);
  task.polling.fruitless = 0;
  return now;
}

function firstPollMs(task: TaskHead): number {
  if (task.stream === 'open') return POLL_BEHIND_STREAM_MS;
  const reliesOnPush =
    task.push?.mode !== 'polling' && task.push?.mode !== 'streaming' && !awaitsFirstPush(task);
  return reliesOnPush ? POLL_AFTER_MS : POLL_WITHOUT_PUSH_MS;
}

function nextPoll({ task, arrival, circumstances, now }: Draft, changed: boolean): number {
  const { polling } = task;
  const polled = arrival.source === 'poll';
  if (changed) polling.fruitless = 0;
  else if (polled) polling.fruitless += 1;
  // It stays urgent while fetches bring news: chunks that were pushed during this one have been passed over.
  // A fetch that began before the agent accepted our reply says nothing about what followed it.
  if (polled && !changed && arrival.afterReplyId === task.acceptedReplyId) polling.urgent = undefined;

  const first = circumstances.agent.pollAfterMs ?? firstPollMs(task);
  let pause = first * Math.min(1.5 ** polling.fruitless, MAX_BACKOFF);
  if (polling.notFound > 0) pause = Math.min(pause, RECHECK_NOT_FOUND_MS);
  if (polling.urgent) pause = Math.min(pause, DEBOUNCE_MS);

  const next = now + Math.round(pause);
  return polled || (changed && !polling.urgent) ? next : Math.min(polling.at ?? next, next);
}

/** Sets when the task next needs attention. It commits with the change, so no crash can leave a task forgotten. */
export function reschedule(draft: Draft, changed: boolean): void {
  const { task } = draft;
  task.streamAt = draft.canFetch && wantsStream(task) ? (task.streamAt ?? draft.now) : undefined;
  if (task.stream === 'open' && task.streamAt === undefined) task.stream = 'wanted';
  const isOver =
    task.confirmed || task.continuedAs !== undefined || task.lostAt !== undefined || task.polling.givenUp;
  const isRare = task.polling.blocked && !task.heldEnd;
  task.polling.tier = task.heldEnd ? 'confirm' : isRare ? 'rare' : undefined;
  if (isOver || !draft.canFetch) task.polling.at = undefined;
  else if (isRare) task.polling.at = backOff(draft, BLOCKED_RETRY_MS, MAX_BLOCKED_RETRY_MS);
  else task.polling.at = isTerminal(task.state) ? nextConfirmation(draft) : nextPoll(draft, changed);
  // Parts that came after the end are called complete once no more follow.
  const hasLateParts = task.state === 'completed' && Boolean(task.incomplete);
  task.timerAt = task.heldEnd?.until ?? (hasLateParts ? draft.now + DEBOUNCE_MS : deadlineOf(draft));
}
