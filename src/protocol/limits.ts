// A body of a few megabytes can list so many small things that the objects made from them fill a worker's heap.
import { InboxError } from '../support/errors.js';
import { isObject } from '../support/objects.js';

/** In one update, and in one task. */
export const MAX_ARTIFACTS = 10_000;
/** In one update. A task that was streamed has a part for each chunk, so this is far more than a model's tokens. */
const MAX_PARTS = 250_000;

/** An update is over `MAX_ARTIFACTS` or `MAX_PARTS`. */
export class TooManyError extends InboxError {
  constructor(limit: number, things: 'artifacts' | 'parts') {
    super('too_large', `It has more than the limit of ${limit} ${things}`);
  }
}

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

/** An artifact or a message with no parts costs as much as a part. */
const countParts = (holder: unknown): number => (isObject(holder) && listOf(holder.parts).length) || 1;

/** A2A 0.1 lists each chunk of an artifact as if it were one more. */
function countArtifacts(listed: unknown[]): number {
  const ids = new Set<unknown>();
  let count = 0;
  for (const artifact of listed.filter(isObject)) {
    const id = artifact.artifactId ?? artifact.artifact_id ?? artifact.index;
    if (artifact.append !== true || !ids.has(id)) count += 1;
    ids.add(id);
  }
  return count;
}

/** Counts in an update's JSON, before anything is built from it. */
export function requireWithinLimits(update: Record<string, unknown>): void {
  const { artifact, artifacts, history, status, parts } = update;
  if (Array.isArray(artifacts) && countArtifacts(artifacts) > MAX_ARTIFACTS)
    throw new TooManyError(MAX_ARTIFACTS, 'artifacts');
  const single = [artifact, isObject(status) && status.message].filter(isObject);
  let count = listOf(parts).length;
  for (const holders of [single, listOf(artifacts), listOf(history)])
    for (const holder of holders) count += countParts(holder);
  if (count > MAX_PARTS) throw new TooManyError(MAX_PARTS, 'parts');
}
