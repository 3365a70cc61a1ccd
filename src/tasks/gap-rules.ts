// A gap is content that was refused for its size. The record shows it as `missing` until a snapshot brings the content.
import { partsIn } from '../protocol/files.js';
import { isTerminal, type SnapshotUpdate } from '../protocol/model.js';
import { sum } from '../support/objects.js';
import { isoTime } from '../support/text.js';
import type { Gap } from './arrival.js';
import type { Draft } from './draft.js';

export function noteGap({ task, now }: Draft, gap: Gap): void {
  if (task.confirmed) return;
  const minBytes = Math.max(gap.minBytes ?? 0, task.missing?.minBytes ?? 0);
  task.missing = { ...gap, minBytes, at: isoTime(now) };
}

/** Some agents' GetTask has no artifacts. Such an answer cannot hold the content unless it is about as large. */
function mayHoldContent(snapshot: SnapshotUpdate, isFetched: boolean, minBytes: number): boolean {
  const storedBytes = sum(partsIn(snapshot).map(({ stored }) => stored?.size ?? 0));
  return (
    snapshot.artifacts.some(({ parts }) => parts.length > 0) ||
    (isFetched && Buffer.byteLength(JSON.stringify(snapshot)) + storedBytes >= minBytes / 2)
  );
}

/** Clears `missing` if this snapshot was made after the refusal and has the content. */
export function closeGap({ task, arrival }: Draft, snapshot: SnapshotUpdate): void {
  if (!task.missing) return;
  const isLater = isTerminal(snapshot.state) || (arrival.afterGapAt === task.missing.at && !task.heldEnd);
  if (isLater && mayHoldContent(snapshot, arrival.source === 'poll', task.missing.minBytes))
    task.missing = undefined;
}
