import type { Metadata, SnapshotUpdate, TerminalState } from '../protocol/model.js';
import { adopt, complete, seal } from './artifact-rules.js';
import type { Draft } from './draft.js';

/** How long the terminal event waits for the agent to confirm the result. */
const CONFIRM_WAIT_MS = 10_000;

/** The record has just taken a terminal state. Its event is held while the agent can be asked to confirm it. */
export function endTask(draft: Draft, metadata: Metadata | undefined): void {
  const { task, arrival, now } = draft;
  task.endedAt = now;
  task.heldEnd = { until: now + CONFIRM_WAIT_MS, source: arrival.source, at: arrival.receivedAt, metadata };
  for (const artifact of task.artifacts) seal(draft, artifact);
  if (!draft.canFetch) releaseEnd(draft);
}

export function completeArtifacts(draft: Draft): void {
  // What a failed or canceled task leaves behind may be half an artifact.
  if (draft.task.state !== 'completed') return;
  for (const artifact of draft.task.artifacts) complete(draft, artifact);
}

/** Emits the task's one terminal event, if it is still held. */
export function releaseEnd(draft: Draft): void {
  const { task } = draft;
  const held = task.heldEnd;
  if (!held) return;
  task.heldEnd = undefined;
  completeArtifacts(draft);
  const fields = { status: task.status, metadata: held.metadata };
  task.stopSeq = task.statusSeq = draft.emit(`task.${task.state as TerminalState}`, fields, held);
}

/** Makes the record equal to a `GetTask` result in the same terminal state, past every dedupe rule. */
export function confirm(draft: Draft, fetched: SnapshotUpdate): void {
  const { task } = draft;
  const kept = new Set(fetched.artifacts.map((artifact) => adopt(draft, artifact)));
  for (const artifact of task.artifacts) {
    if (!kept.has(artifact))
      draft.writes.push({ artifactId: artifact.info.artifactId, append: false, parts: [] });
  }
  task.artifacts = [...kept];
  task.status = fetched.status;
  task.metadata = fetched.metadata;
  task.historyLength = fetched.history.length;
  draft.history = fetched.history;
  task.confirmed = true;

  if (task.heldEnd) {
    releaseEnd(draft);
  } else {
    completeArtifacts(draft);
    draft.emit('task.confirmed');
  }
}
