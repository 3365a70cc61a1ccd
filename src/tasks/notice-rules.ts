import { isTerminal } from '../protocol/model.js';
import { TIMINGS } from '../scheduling/timings.js';
import { patched } from '../support/objects.js';
import type { FetchFailure, Notice } from './arrival.js';
import { APPLIED, type Draft, type Judgement } from './draft.js';
import { completeArtifacts, noteFetchError, releaseEnd } from './ending.js';
import { follow, noteStreamDown } from './following-rules.js';
import { noteGap } from './gap-rules.js';
import { currentQuestion } from './head.js';
import { isOver, phaseOf } from './phase.js';
import type { Labels } from './records.js';
import { deadlineOf, waitingOn } from './schedule.js';

/** One not-found may be a replica that lags, or an agent that is starting. */
const NOT_FOUND_LIMIT = 3;

const REFUSALS = new Set<unknown>(['agent_error', 'agent_task_not_found']);

/** No fetch can work as things stand, so nobody is kept waiting for one. */
function block(draft: Draft): void {
  const { task, now } = draft;
  releaseEnd(draft);
  if (task.polling.blocked) return;
  task.polling.blocked = true;
  task.polling.fruitless = 0;
  if (phaseOf(task) === 'open') draft.emit('task.blocked', {}, { source: 'inbox', at: now });
}

function tick(draft: Draft): void {
  const { task, now } = draft;
  if (draft.circumstances.agent.deleted && !isOver(task)) {
    noteFetchError(draft, 'agent_deleted', 'The agent has been deleted from the inbox');
    block(draft);
  }
  if (task.heldEnd && now >= task.heldEnd.until && !task.fetchError)
    noteFetchError(
      draft,
      'fetch_not_tried',
      'Other fetches from this agent left no turn to confirm the result',
    );
  if (task.heldEnd && (now >= task.heldEnd.until || !draft.canFetch)) releaseEnd(draft);
  if (!task.heldEnd) completeArtifacts(draft);
  if (now >= (deadlineOf(draft) ?? Infinity)) {
    task.overdueAt = now;
    draft.emit('task.overdue', { waitingOn: waitingOn(task) });
  }
}

function noteAgentChange(draft: Draft): void {
  const { task, circumstances } = draft;
  // The agent is back, or is now only listened to. Either way the old cause is gone.
  if (!circumstances.agent.deleted && (!draft.canFetch || task.fetchError?.code === 'agent_deleted')) {
    task.polling.urgent ||= task.polling.blocked;
    task.polling.blocked = task.fetchError = undefined;
  }
  tick(draft);
}

function noteFetchFailure(draft: Draft, { code, reason, notFound, lasting }: FetchFailure): void {
  if (draft.task.confirmed || draft.task.continuedAs !== undefined) return;
  noteFetchError(draft, code, reason);
  if (code === 'response_too_large' || code === 'overloaded') noteGap(draft, { code, message: reason });
  if (lasting) block(draft);
  else if (notFound) countNotFound(draft);
}

function countNotFound(draft: Draft): void {
  const { task, now } = draft;
  task.polling.blocked = undefined;
  task.polling.notFound += 1;
  if (task.polling.notFound < NOT_FOUND_LIMIT) return;
  if (isTerminal(task.state)) {
    if (now - (task.endedAt ?? now) > TIMINGS.polls.endedForMs) task.polling.givenUp = true;
    if (task.heldEnd) task.heldEnd = { ...task.heldEnd, until: now };
  } else if (task.lostAt === undefined) {
    task.lostAt = task.endedAt = now;
    draft.emit('task.lost', {}, { source: 'inbox', at: now });
  }
}

function noteRequest(draft: Draft, { request, terms }: Notice & { kind: 'request' }): void {
  const { task } = draft.head;
  if (request.status === 'failed' || request.status === 'unknown') {
    draft.emit(`request.${request.status}`, {
      request,
      ...(!task && { data: terms.data, labels: terms.labels }),
    });
  }
  if (!task) return;
  if (request.status === 'pending') {
    draft.accept(terms);
    if (request.inReplyTo !== currentQuestion(task)) return;
    task.replyId = request.messageId;
    task.hasOpenCall = true;
    task.turns = (task.turns ?? 0) + 1;
    draft.beginTurn();
    return;
  }
  // The agent may have refused the reply because the task has moved on, or have taken it without saying so.
  if (request.status === 'unknown' || REFUSALS.has(request.error?.code)) task.polling.urgent = true;
  if (request.status === 'failed' && task.replyId === request.messageId) {
    task.replyId = task.hasOpenCall = undefined;
    task.turns = (task.turns ?? 1) - 1;
    draft.beginTurn();
  }
}

function noteWatch(draft: Draft, notice: Notice & { kind: 'watch' }): void {
  const { task } = draft;
  draft.accept(notice.terms);
  follow(draft, notice);
  // Fetch soon: whatever happened before the agent had our webhook was never pushed.
  if (notice.push.mode === 'registered') task.polling.urgent = true;
  if (!notice.continues) return;
  task.referenceTaskIds = [notice.continues.taskId];
  task.turns ??= notice.continues.turns;
}

function noteContinued(draft: Draft, continuedAs: string): void {
  const { task, now } = draft;
  if (task.continuedAs !== undefined) return;
  releaseEnd(draft);
  task.continuedAs = continuedAs;
  task.endedAt ??= now;
  task.lostAt = undefined;
  task.stopSeq = draft.emit('task.continued');
}

function noteChange(draft: Draft, { changes, hasNewHeaders }: Notice & { kind: 'change' }): void {
  const { task, head, now } = draft;
  const { data = head.about.data, labels = {} } = changes;
  head.about = {
    ...head.about,
    data: changes.data === null ? undefined : data,
    labels: (patched(head.about.labels, labels) ?? {}) as Labels,
  };
  for (const [setting, party] of [
    ['deadlineMs', 'agent'],
    ['inputDeadlineMs', 'input'],
  ] as const) {
    if (changes[setting] === undefined) continue;
    task[setting] = changes[setting] ?? undefined;
    if (waitingOn(task) === party && phaseOf(task) === 'open') draft.beginTurn();
  }
  // They may be the credentials that it has been waiting for.
  if (hasNewHeaders && task.fetchError && task.polling.at !== undefined) task.polling.at = now;
}

/** The rules for the inbox's own news. Only `watch` can create a task. */
export function applyNotice(draft: Draft, notice: Notice): Judgement {
  if (notice.kind === 'request') {
    noteRequest(draft, notice);
  } else if (notice.kind === 'announcement') {
    const { type, ...fields } = notice.event;
    draft.head.about = { ...draft.head.about, agents: notice.agents };
    draft.emit(type, fields, { tag: '' });
  } else if (notice.kind === 'watch') {
    noteWatch(draft, notice);
  } else if (draft.head.task) {
    if (draft.arrival.gap) noteGap(draft, draft.arrival.gap);
    if (notice.kind === 'tick') tick(draft);
    else if (notice.kind === 'missed') draft.task.polling.urgent = true;
    else if (notice.kind === 'agent-changed') noteAgentChange(draft);
    else if (notice.kind === 'change') noteChange(draft, notice);
    else if (notice.kind === 'cancel-asked')
      draft.task.cancelRequest = { at: notice.at, error: notice.error };
    else if (notice.kind === 'continued') noteContinued(draft, notice.continuedAs);
    else if (notice.kind === 'stream-down') noteStreamDown(draft, notice);
    else noteFetchFailure(draft, notice);
  }
  return notice.kind === 'fetch-failed' ? { verdict: 'error', reason: notice.reason } : APPLIED;
}
