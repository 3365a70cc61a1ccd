import { isTerminal, isWaiting, type SnapshotUpdate, type StatusUpdate } from '../protocol/model.js';
import { comparableTime } from '../protocol/timestamp.js';
import { APPLIED, duplicate, stale, type Draft, type Judgement } from './draft.js';
import { endTask } from './ending.js';
import { eventId } from './head.js';

type Reported = SnapshotUpdate | StatusUpdate;

/** Without a timestamp or a message id, a repeat cannot be told from a return to the same state. */
const isStamped = ({ status }: Reported): boolean =>
  status.timestamp !== undefined || status.message?.messageId !== undefined;

export function isCurrentStatus({ task, arrival }: Draft): boolean {
  return task.statusKeys.some((key) => key === arrival.statusKeys[0]);
}

/** Whether a status is news. Changes nothing. */
export function judgeStatus(draft: Draft, update: Reported): Judgement {
  const { task } = draft;
  const { state } = update;
  if (state === 'unknown') return stale('the state is not one that A2A defines');
  if (isCurrentStatus(draft)) return duplicate('it repeats the current status');

  const seen = isStamped(update) && draft.hasSeen(draft.arrival.statusKeys[0] as string);
  const authoritative = draft.fetchedAfter(task.statusSeq) && !isTerminal(task.state);
  if (seen && !authoritative) return duplicate('this status was applied before');

  if (isTerminal(task.state)) return stale(`the task has already ended as ${task.state}`);
  if (isTerminal(state)) return APPLIED;
  if (state === 'submitted' && task.state !== 'unknown') return stale(`the task is already ${task.state}`);

  const time = comparableTime(update.status.timestamp);
  if (time === undefined || task.newest === undefined) return APPLIED;
  if (time < task.newest) return stale('its timestamp is older than the current status');
  if (time === task.newest && state === 'working' && isWaiting(task.state) && !authoritative) {
    return stale('working does not replace a question of the same instant');
  }
  return APPLIED;
}

/** Makes a status the current one. Only for one that `judgeStatus` found to be news. */
export function applyStatus(draft: Draft, update: Reported): void {
  const { task, arrival } = draft;
  const { state, status } = update;
  if (state === 'unknown') return;
  const metadata = update.kind === 'status' ? update.metadata : undefined;
  const resumes = isWaiting(task.state) && task.replyId === undefined;

  // A task can be canceled without the reply ever having arrived.
  if (task.replyId !== undefined && state !== 'canceled') draft.answered.push(task.replyId);
  task.replyId = undefined;
  task.state = state;
  task.status = status;
  task.statusKeys = arrival.statusKeys;
  task.newest = comparableTime(status.timestamp) ?? task.newest;
  if (isStamped(update)) draft.keys.push(...arrival.statusKeys);

  if (isTerminal(state)) {
    endTask(draft, metadata);
    return;
  }
  const type = `task.${state}` as const;
  task.statusSeq = draft.emit(type, { status, metadata });
  if (isWaiting(state)) {
    task.stopSeq = task.statusSeq;
    task.questionId = eventId(draft.head.about, { seq: task.statusSeq, type });
  }
  if (isWaiting(state) || resumes) draft.beginTurn();
}
