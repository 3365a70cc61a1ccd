import { isStop, isTerminal, isWaiting, type SnapshotUpdate, type StatusUpdate } from '../protocol/model.js';
import { comparableTime } from '../protocol/timestamp.js';
import { TIMINGS } from '../scheduling/timings.js';
import type { Arrival } from './arrival.js';
import { APPLIED, duplicate, stale, tagOf, type Draft, type Judgement } from './draft.js';
import { endTask } from './ending.js';
import { eventId, type StoredEvent } from './head.js';
import { isSurelySame, markOf, mayBeSame, saysTheSame } from './status-marks.js';

const ANSWERED_QUESTIONS_KEPT = 8;

type Reported = SnapshotUpdate | StatusUpdate;

/** Without a timestamp or a message id, a repeat cannot be told from a return to the same state. */
const isStamped = ({ status }: Pick<Reported, 'status'>): boolean =>
  status.timestamp !== undefined || status.message?.messageId !== undefined;

/** The agent told of this as it happened, rather than in answer to a call. */
function isVolunteered({ source, sinceSeq }: Arrival): boolean {
  return source === 'push' || (source === 'stream' && sinceSeq === undefined);
}

/** The same key as the current status: nothing is left out or added. */
export function isExactRepeat({ task, arrival }: Draft): boolean {
  return task.statusKeys.some((key) => key === arrival.statusKeys[0]);
}

/** Whether the agent said this after it had accepted our reply to the current question. */
function followsReply({ task, arrival }: Draft): boolean {
  if (task.replyId === undefined || task.acceptedReplyId !== task.replyId) return false;
  return isVolunteered(arrival) || arrival.afterReplyId === task.replyId;
}

/** A question with the same content is the same question, whatever its stamps, until a reply has been accepted. */
function repeatsQuestion(draft: Draft, update: Reported): boolean {
  const { task, arrival } = draft;
  const [reported, current] = [markOf(update), markOf(task)];
  if (followsReply(draft)) return isSurelySame(reported, current);
  if (mayBeSame(reported, current)) return true;
  // An agent that blocks asks its next question in the response. Without fetches, a push of it must count too.
  const cannotAsk = !draft.canFetch || task.polling.blocked === true;
  const mayBeNext =
    arrival.replyId !== undefined || (isVolunteered(arrival) && cannotAsk && task.replyId !== undefined);
  return !mayBeNext && saysTheSame(reported, current);
}

/** Whether this is the current status again, perhaps with its timestamp or message left out or added. */
export function repeatsCurrent(draft: Draft, update: Reported): boolean {
  const { task, arrival } = draft;
  if (update.state !== task.state) return false;
  if (isWaiting(task.state)) return repeatsQuestion(draft, update);
  if (isExactRepeat(draft)) return true;
  // A push of progress is news by itself. An answer is news only if it says more than we have.
  const { timestamp, message } = update.status;
  const saysMore = (timestamp && !task.status.timestamp) || (message && !task.status.message);
  return !isVolunteered(arrival) && !saysMore && saysTheSame(markOf(update), markOf(task));
}

/** One timestamp from a wrong clock must not make all later ones from a right clock look old. */
function isNewestFromWrongClock({ task, arrival }: Draft, timestamp: string): boolean {
  const newest = Date.parse(`${task.newest?.slice(0, 19)}Z`);
  return (
    newest > (task.newestAt ?? arrival.receivedAt) + TIMINGS.apply.farAheadMs &&
    Date.parse(timestamp) <= arrival.receivedAt + TIMINGS.apply.onTimeMs
  );
}

/**
 * Whether a `working` may be from before the open question, and the agent can be asked instead.
 * Taking it would close the question, and the next fetch would ask it a second time.
 */
function mayPredateQuestion({ task, arrival, canFetch }: Draft, { state, status }: Reported): boolean {
  const isUnordered = arrival.source === 'push' || arrival.source === 'response';
  if (state !== 'working' || !isUnordered || !canFetch || task.polling.blocked) return false;
  if (!isWaiting(task.state) || task.replyId !== undefined || !isStamped(task)) return false;
  const isFarAhead = (timestamp = ''): boolean =>
    Date.parse(timestamp) > arrival.receivedAt + TIMINGS.apply.farAheadMs;
  return (
    status.timestamp === undefined || (isFarAhead(status.timestamp) && !isFarAhead(task.status.timestamp))
  );
}

/** A replica that lags can answer a fetch with what came before the open question. */
function predatesQuestion(draft: Draft, { status: { timestamp } }: Reported): boolean {
  const { task, arrival } = draft;
  if (!isWaiting(task.state) || followsReply(draft) || arrival.isSync || timestamp === undefined)
    return false;
  const isOlder = (comparableTime(timestamp) as string) < (comparableTime(task.status.timestamp) ?? '');
  return isOlder && !isNewestFromWrongClock(draft, timestamp);
}

/** Judges an open status by when it was made, as far as timestamps and the order of calls can tell. */
function judgeOrder(draft: Draft, { state, status: { timestamp } }: Reported): Judgement {
  const { task } = draft;
  const time = comparableTime(timestamp);
  if (draft.askedBefore(task.statusSeq)) {
    const current = comparableTime(task.status.timestamp);
    const asksAtOnce = time === current && isWaiting(state) && !isWaiting(task.state);
    if (!time || !current || !(time > current || asksAtOnce))
      return stale('a status has come since the call began, and this one is not newer');
  }
  if (!timestamp || !time || task.newest === undefined) return APPLIED;
  if (time < task.newest && !isNewestFromWrongClock(draft, timestamp))
    return stale('its timestamp is older than the current status');
  if (time === task.newest && state === 'working' && isWaiting(task.state))
    return stale('working does not replace a question of the same instant');
  return APPLIED;
}

/** Whether a status is news. Changes nothing. */
export function judgeStatus(draft: Draft, update: Reported): Judgement {
  const { task } = draft;
  const { state } = update;
  if (state === 'unknown') return stale('the state is not one that A2A defines');
  if (repeatsCurrent(draft, update)) return duplicate('it repeats the current status');
  if (isWaiting(state) && task.answeredQuestions?.some((mark) => isSurelySame(mark, markOf(update))))
    return duplicate('this question has been answered');

  const seen = isStamped(update) && draft.hasSeen(draft.arrival.statusKeys[0] as string);
  const authoritative = draft.fetchedAfter(task.statusSeq) && !isTerminal(task.state);
  if (seen && !authoritative) return duplicate('this status was applied before');

  if (isTerminal(task.state)) return stale(`the task has already ended as ${task.state}`);
  if (isTerminal(state)) return APPLIED;
  if (state === 'submitted' && task.state !== 'unknown') return stale(`the task is already ${task.state}`);
  if (mayPredateQuestion(draft, update))
    return stale('it may be older than the open question, so the task is fetched');
  if (!authoritative) return judgeOrder(draft, update);
  return predatesQuestion(draft, update) ? stale('its timestamp is older than the open question') : APPLIED;
}

function rememberStatus(draft: Draft, update: Reported): void {
  const { task, arrival } = draft;
  if (update.status.timestamp !== undefined) {
    task.newest = comparableTime(update.status.timestamp);
    task.newestAt = arrival.receivedAt;
  }
  if (isStamped(update)) draft.dedupeKeys.push(...arrival.statusKeys);
}

/** Keeps the message of a status whose state we cannot read. A question's or an end's own message stays. */
function keepMessage(draft: Draft, { status }: Reported): Judgement | undefined {
  const { task, arrival } = draft;
  if (!status.message || draft.hasSeen(arrival.statusKeys[0] as string)) return undefined;
  draft.dedupeKeys.push(...arrival.statusKeys);
  if (!isStop(task.state)) task.status = status;
  draft.emit('message.received', { message: status.message });
  return APPLIED;
}

/** A fetch that repeats `working` with a later timestamp is no news, but a push from before that time is old. */
function noteStillWorking({ task, arrival }: Draft, { state, status }: Reported): void {
  const time = comparableTime(status.timestamp);
  if (arrival.source !== 'poll' || state !== 'working' || task.state !== state) return;
  if (time === undefined || time <= (task.newest ?? '')) return;
  task.newest = time;
  task.newestAt = arrival.receivedAt;
}

/** Takes what is worth keeping from a status that is not news. */
export function salvageStatus(draft: Draft, update: Reported, judgement: Judgement): Judgement {
  const { task } = draft;
  if (update.state === 'unknown') return keepMessage(draft, update) ?? judgement;
  if (judgement.verdict === 'stale' && mayPredateQuestion(draft, update)) task.polling.urgent = true;
  if (!isWaiting(update.state)) {
    noteStillWorking(draft, update);
    return judgement;
  }
  const repeats = repeatsCurrent(draft, update);
  // During a reply, only a later fetch can tell an unstamped echo of the question from a new one.
  const isAmbiguous = repeats && task.replyId !== undefined && !isSurelySame(markOf(update), markOf(task));
  if (isAmbiguous || judgement.verdict === 'stale') {
    // If the agent is in fact waiting, nothing more will be pushed.
    task.polling.urgent = true;
  } else if (repeats && mayBeSame(markOf(update), markOf(task))) {
    task.status = { ...update.status, ...task.status };
    rememberStatus(draft, update);
  }
  return judgement;
}

function closeQuestion(draft: Draft, replyId: string): void {
  const { task } = draft;
  const mark = markOf(task);
  draft.answered.push(replyId);
  if (mark.time || mark.messageId)
    task.answeredQuestions = [...(task.answeredQuestions ?? []), mark].slice(-ANSWERED_QUESTIONS_KEPT);
}

/** Makes a status the current one. Call it only after `judgeStatus` has accepted that status. */
export function applyStatus(draft: Draft, update: Reported): void {
  const { task, arrival } = draft;
  const { state, status } = update;
  if (state === 'unknown') return;
  const metadata = update.kind === 'status' ? update.metadata : undefined;
  const resumes = isWaiting(task.state) && task.replyId === undefined;

  // A task can be canceled without the reply ever having arrived.
  if (task.replyId !== undefined && state !== 'canceled') closeQuestion(draft, task.replyId);
  task.replyId = task.acceptedReplyId = undefined;
  task.state = state;
  task.status = status;
  task.statusKeys = arrival.statusKeys;
  rememberStatus(draft, update);
  if (isStop(state)) task.hasOpenCall = undefined;

  if (isTerminal(state)) {
    endTask(draft, metadata);
    return;
  }
  // A stamped status that is found again after a restore gets the id that it had.
  const tag = isStamped(update) ? tagOf(arrival.statusKeys[0] as string) : undefined;
  task.statusSeq = draft.emit(`task.${state}`, { status, metadata }, { tag });
  if (isWaiting(state)) {
    task.stopSeq = task.statusSeq;
    task.questionId = eventId(draft.head.about, draft.events.at(-1) as StoredEvent);
  }
  if (isWaiting(state) || resumes) draft.beginTurn();
}
