import { isTerminal, isWaiting } from '../protocol/model.js';
import { backoff, backoffByAge, type Backoff } from '../scheduling/backoff.js';
import { TIMINGS } from '../scheduling/timings.js';
import type { Draft } from './draft.js';
import { awaitsFirstPush, wantsStream } from './following-rules.js';
import type { FetchTier, TaskHead } from './head.js';
import { phaseOf } from './phase.js';

const { polls } = TIMINGS;
/** A turn's first polls come after this share of its age. */
const SHARE_OF_AGE = 2 / 3;
/** While polls bring nothing, their pause grows by this factor, to this many times the first. */
const POLL_GROWTH = { factor: 1.5, most: 16 };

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

function nextTry({ task: { polling }, arrival, now }: Draft, pauses: Backoff): number {
  if (arrival.source !== 'poll') return polling.at ?? now;
  polling.fruitless += 1;
  return now + backoff(polling.fruitless, pauses);
}

function nextConfirmation(draft: Draft): number {
  const { task, loaded, now } = draft;
  if (isTerminal(loaded.head?.task?.state ?? 'unknown'))
    return nextTry(draft, task.heldEnd ? polls.confirming : polls.unconfirmed);
  task.polling.fruitless = 0;
  return now;
}

/** The pause after which the task is polled, if nothing is known to be amiss. */
function usualPause({ task, loaded, arrival, circumstances, now }: Draft): number {
  const { polling } = task;
  const grown = (firstMs: number): number =>
    backoff(polling.fruitless, { firstMs, maxMs: firstMs * POLL_GROWTH.most, factor: POLL_GROWTH.factor });
  const { pollAfterMs } = circumstances.agent;
  if (pollAfterMs !== undefined) return grown(pollAfterMs);
  if (task.stream === 'open' || task.hasOpenCall) return grown(polls.withStreamMs);

  const isAgentsTurn = waitingOn(task) === 'agent';
  if (task.push?.mode === 'polling' || task.push?.mode === 'streaming' || awaitsFirstPush(task)) {
    // Three quick not-founds would lose a task that the agent has not stored yet.
    const isEarly = isAgentsTurn && polling.notFound === 0;
    const maxMs = grown(polls.aloneMs);
    return isEarly
      ? backoffByAge(now - task.turnAt, { firstMs: polls.quickestMs, maxMs }, SHARE_OF_AGE)
      : maxMs;
  }
  // A fetch that was made for another reason does not use up the early poll.
  const isRoutine = arrival.source === 'poll' && !loaded.head?.task?.polling.urgent;
  if (isRoutine && now - task.turnAt >= polls.earlyMs) polling.hadEarlyPoll = true;
  return isAgentsTurn && !polling.hadEarlyPoll ? polls.earlyMs : grown(polls.withPushesMs);
}

function nextPoll(draft: Draft, changed: boolean): number {
  const { task, loaded, arrival, now } = draft;
  const { polling } = task;
  const polled = arrival.source === 'poll';
  if (changed) polling.fruitless = 0;
  else if (polled) polling.fruitless += 1;
  // It stays urgent while fetches bring news: chunks that were pushed during this one have been passed over.
  // A fetch that began before the agent accepted our reply says nothing about what followed it.
  if (polled && !changed && arrival.afterReplyId === task.acceptedReplyId) polling.urgent = undefined;

  let pause = usualPause(draft);
  if (polling.notFound > 0) pause = Math.min(pause, polls.notFoundMs);
  if (polling.urgent) pause = Math.min(pause, polls.debounceMs);
  const hasWaitedForCall = polled && !changed && loaded.head?.task?.hasOpenCall && !task.hasOpenCall;
  if (hasWaitedForCall) pause = polls.aloneMs;

  const next = now + Math.round(pause);
  return polled || (changed && !polling.urgent) ? next : Math.min(polling.at ?? next, next);
}

/** Each pause is as long as the task has been lost. */
function nextPollOfLost({ task: { polling }, arrival, now }: Draft, lostAt: number): number | undefined {
  if (arrival.source !== 'poll') return polling.urgent ? now : polling.at;
  polling.urgent = undefined;
  const last = lostAt + polls.lostForMs;
  return now < last
    ? now + backoffByAge(now - lostAt, { firstMs: polls.notFoundMs, maxMs: last - now }, 1)
    : undefined;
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
  else if (tierOf(task) === 'rare') task.polling.at = nextTry(draft, polls.blocked);
  else task.polling.at = isTerminal(task.state) ? nextConfirmation(draft) : nextPoll(draft, changed);
  task.polling.tier = tierOf(task);
  // Parts that came after the end are called complete once no more follow.
  const hasLateParts = task.state === 'completed' && Boolean(task.incomplete);
  task.timerAt = task.heldEnd?.until ?? (hasLateParts ? draft.now + polls.debounceMs : deadlineOf(draft));
}
