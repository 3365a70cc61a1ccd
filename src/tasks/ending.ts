import { TIMINGS } from '../scheduling/timings.js';
import type { ErrorCode } from '../support/errors.js';
import { isTerminal, type Metadata, type SnapshotUpdate, type TerminalState } from '../protocol/model.js';
import { isStockEnding } from '../protocol/vendors/langgraph.js';
import { fingerprint } from '../support/ids.js';
import { isoTime } from '../support/text.js';
import { adopt, complete, seal } from './artifact-rules.js';
import type { Draft } from './draft.js';
import { holdEndForCopies } from './link-rules.js';

export function noteFetchError({ task, now }: Draft, code: ErrorCode, message: string): void {
  task.fetchError = { code, message, at: isoTime(now) };
}

/** Starts the wait for confirmation, if this arrival is the outcome of its first try. */
export function countConfirmationTry({ task, arrival, now }: Draft): void {
  if (!task.heldEnd || task.heldEnd.copyUntil !== undefined || arrival.confirmingMs === undefined) return;
  const until = Math.min(task.heldEnd.until, now - arrival.confirmingMs + TIMINGS.polls.confirmWaitMs);
  task.heldEnd = { ...task.heldEnd, until };
}

/** The record has just taken a terminal state. Its event is held while the agent can be asked to confirm it. */
export function endTask(draft: Draft, metadata: Metadata | undefined): void {
  const { task, arrival, now } = draft;
  task.endedAt = now;
  task.heldEnd = {
    until: now + TIMINGS.polls.firstTryWaitMs,
    source: arrival.source,
    at: arrival.receivedAt,
    metadata,
  };
  for (const artifact of draft.allArtifacts()) seal(artifact);
  if (!draft.canFetch) releaseEnd(draft);
}

export function completeArtifacts(draft: Draft): void {
  // A failed or canceled task's artifacts may be unfinished, so they are not called complete.
  if (draft.task.state !== 'completed') return;
  for (const artifact of draft.allArtifacts()) complete(draft, artifact);
}

/** Emits the task's one terminal event, if it is still held and waits for no copies. */
export function releaseEnd(draft: Draft): void {
  const { task } = draft;
  const held = task.heldEnd;
  if (!held || holdEndForCopies(draft)) return;
  task.heldEnd = undefined;
  completeArtifacts(draft);
  const fields = { status: task.status, metadata: held.metadata };
  // No tag: an end that is found again after a restore should keep its id.
  const cause = { source: held.source, at: held.at, tag: '' };
  task.stopSeq = task.statusSeq = draft.emit(`task.${task.state as TerminalState}`, fields, cause);
}

/** Whether the agent has left out a result that we hold, as those do whose `GetTask` keeps no artifacts. */
function lacksResult(draft: Draft, { artifacts }: SnapshotUpdate): boolean {
  const hasParts = (artifactId: string): boolean => draft.partsOf(artifactId).length > 0;
  if (artifacts.some(({ artifactId, parts }) => parts.length === 0 && hasParts(artifactId))) return true;
  return (
    artifacts.every(({ parts }) => parts.length === 0) &&
    draft.allArtifacts().some(({ info }) => hasParts(info.artifactId))
  );
}

/**
 * Whether a snapshot overrules the terminal state that the record has. A `sync` always does. So does a cancel
 * that was accepted before the terminal event has gone out: LangGraph ends a canceled task's stream as completed.
 */
export function overrulesEnd({ task, arrival }: Draft, { state }: SnapshotUpdate): boolean {
  if (!isTerminal(task.state) || !isTerminal(state) || state === task.state) return false;
  const isAnswer = arrival.source === 'poll' || arrival.source === 'response';
  return arrival.isSync === true || (isAnswer && state === 'canceled' && task.heldEnd?.source === 'stream');
}

/** What a confirmation can change, apart from the parts, whose changes have events of their own. */
function summaryOf(draft: Draft): string {
  const { state, status, confirmed } = draft.task;
  const artifactIds = draft.allArtifacts().map(({ info }) => info.artifactId);
  return fingerprint([confirmed, state, status.message?.parts, artifactIds]);
}

/** Makes the record equal to a `GetTask` result in a terminal state, past every dedupe rule. */
export function confirm(draft: Draft, fetched: SnapshotUpdate): void {
  const { task } = draft;
  const before = task.confirmed ? summaryOf(draft) : undefined;
  // What the answer leaves out, such as the status's message, is kept.
  const known = task.state === fetched.state ? task.status : {};
  task.state = fetched.state;
  task.status = { ...known, ...fetched.status };
  if (known.message && isStockEnding(fetched, fetched.status.message)) task.status.message = known.message;
  task.metadata = fetched.metadata ?? task.metadata;
  if (fetched.history.length >= task.historyLength) {
    task.historyLength = fetched.history.length;
    draft.history = fetched.history;
  }
  if (task.missing || lacksResult(draft, fetched)) {
    task.confirmed = false;
    for (const artifact of fetched.artifacts) if (artifact.parts.length > 0) adopt(draft, artifact);
    noteFetchError(
      draft,
      'incomplete_answer',
      "The agent's GetTask leaves out artifacts that it sent earlier",
    );
    task.polling.givenUp = true;
    releaseEnd(draft);
    return;
  }

  const kept = new Set(fetched.artifacts.map((artifact) => adopt(draft, artifact)));
  for (const artifact of draft.allArtifacts())
    if (!kept.has(artifact)) draft.artifacts.set(artifact.info.artifactId, undefined);
  for (const [order, artifact] of [...kept].entries()) artifact.order = order;
  task.confirmed = true;
  task.polling.givenUp = undefined;

  if (task.heldEnd) {
    releaseEnd(draft);
  } else {
    completeArtifacts(draft);
    if (draft.events.length > 0 || before !== summaryOf(draft)) draft.emit('task.confirmed');
  }
}
