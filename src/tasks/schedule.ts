import { isTerminal, isWaiting } from '../protocol/model.js';
import type { Draft } from './draft.js';
import { awaitsFirstPush, wantsStream } from './following-rules.js';
import type { FetchTier, TaskHead } from './head.js';
import { phaseOf } from './phase.js';

const POLL_AFTER_MS = 60_000;
const POLL_WITHOUT_PUSH_MS = 2_000;
/** Short tasks are common, so a turn's first polls come sooner: after this long, and then by a share of its age. */
const QUICKEST_POLL_MS = 200;
const SHARE_OF_AGE = 2 / 3;
/** Some agents never push a crash, so a turn that relies on pushes gets one poll after this much silence. */
const EARLY_POLL_MS = 10_000;
/** A stream can stall without breaking. */
const POLL_BEHIND_STREAM_MS = 15_000;
/** The pause between polls grows to this many times the first. */
const MAX_BACKOFF = 16;
/** How long to wait for chunks that may be in flight. */
const DEBOUNCE_MS = 500;
const RECHECK_NOT_FOUND_MS = 5_000;
/** How long a lost task is still asked for. */
const ASK_FOR_LOST_MS = 86_400_000;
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
  if (phaseOf(task) !== 'open' || task.overdueAt !== undefined) return undefined;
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

/** The pause after which the task is polled, if nothing is known to be amiss. */
function usualPause({ task, held, arrival, circumstances, now }: Draft): number {
  const { polling } = task;
  const growth = Math.min(1.5 ** polling.fruitless, MAX_BACKOFF);
  const { pollAfterMs } = circumstances.agent;
  if (pollAfterMs !== undefined) return pollAfterMs * growth;
  if (task.stream === 'open' || task.hasOpenCall) return POLL_BEHIND_STREAM_MS * growth;

  const isAgentsTurn = waitingOn(task) === 'agent';
  if (task.push?.mode === 'polling' || task.push?.mode === 'streaming' || awaitsFirstPush(task)) {
    // Three quick not-founds would lose a task that the agent has not stored yet.
    const isEarly = isAgentsTurn && polling.notFound === 0;
    const byAge = isEarly ? Math.max(QUICKEST_POLL_MS, (now - task.turnAt) * SHARE_OF_AGE) : Infinity;
    return Math.min(POLL_WITHOUT_PUSH_MS * growth, byAge);
  }
  // A fetch that was made for another reason does not use up the early poll.
  const isRoutine = arrival.source === 'poll' && !held.head?.task?.polling.urgent;
  if (isRoutine && now - task.turnAt >= EARLY_POLL_MS) polling.hadEarlyPoll = true;
  return isAgentsTurn && !polling.hadEarlyPoll ? EARLY_POLL_MS : POLL_AFTER_MS * growth;
}

function nextPoll(draft: Draft, changed: boolean): number {
  const { task, held, arrival, now } = draft;
  const { polling } = task;
  const polled = arrival.source === 'poll';
  if (changed) polling.fruitless = 0;
  else if (polled) polling.fruitless += 1;
  // It stays urgent while fetches bring news: chunks that were pushed during this one have been passed over.
  // A fetch that began before the agent accepted our reply says nothing about what followed it.
  if (polled && !changed && arrival.afterReplyId === task.acceptedReplyId) polling.urgent = undefined;

  let pause = usualPause(draft);
  if (polling.notFound > 0) pause = Math.min(pause, RECHECK_NOT_FOUND_MS);
  if (polling.urgent) pause = Math.min(pause, DEBOUNCE_MS);
  const hasWaitedForCall = polled && !changed && held.head?.task?.hasOpenCall && !task.hasOpenCall;
  if (hasWaitedForCall) pause = POLL_WITHOUT_PUSH_MS;

  const next = now + Math.round(pause);
  return polled || (changed && !polling.urgent) ? next : Math.min(polling.at ?? next, next);
}

/** Each pause is as long as the task has been lost. */
function nextPollOfLost({ task: { polling }, arrival, now }: Draft, lostAt: number): number | undefined {
  if (arrival.source !== 'poll') return polling.urgent ? now : polling.at;
  polling.urgent = undefined;
  const last = lostAt + ASK_FOR_LOST_MS;
  return now < last ? Math.min(now + Math.max(now - lostAt, RECHECK_NOT_FOUND_MS), last) : undefined;
}

/** Undefined for `routine`. */
function tierOf(task: TaskHead): FetchTier | undefined {
  const phase = phaseOf(task);
  if (phase === 'confirming') return 'confirm';
  if (task.polling.blocked || task.lostAt !== undefined) return 'rare';
  return phase === 'open' && waitingOn(task) === 'input' && !task.polling.urgent ? 'waiting' : undefined;
}

/** Sets when the task next needs attention. It commits with the change, so no crash can leave a task forgotten. */
export function reschedule(draft: Draft, changed: boolean): void {
  const { task } = draft;
  task.streamAt = draft.canFetch && wantsStream(task) ? (task.streamAt ?? draft.now) : undefined;
  if (task.stream === 'open' && task.streamAt === undefined) task.stream = 'wanted';
  const needsNoFetch = task.confirmed || task.continuedAs !== undefined || task.polling.givenUp;
  if (needsNoFetch || !draft.canFetch) task.polling.at = undefined;
  else if (task.lostAt !== undefined) task.polling.at = nextPollOfLost(draft, task.lostAt);
  else if (tierOf(task) === 'rare') task.polling.at = backOff(draft, BLOCKED_RETRY_MS, MAX_BLOCKED_RETRY_MS);
  else task.polling.at = isTerminal(task.state) ? nextConfirmation(draft) : nextPoll(draft, changed);
  task.polling.tier = tierOf(task);
  // Parts that came after the end are called complete once no more follow.
  const hasLateParts = task.state === 'completed' && Boolean(task.incomplete);
  task.timerAt = task.heldEnd?.until ?? (hasLateParts ? draft.now + DEBOUNCE_MS : deadlineOf(draft));
}
