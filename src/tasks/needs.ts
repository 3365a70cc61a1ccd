// What must be read before some arrivals can be judged. A plain chunk needs its own artifact's head, and no parts.
import { isTerminal, type ArtifactUpdate } from '../protocol/model.js';
import { hasAdkMarks } from '../protocol/vendors/marks.js';
import type { Arrival } from './arrival.js';
import type { ArtifactHead } from './head.js';
import { isUpdate } from './rules.js';

const isEnd = ({ update }: Arrival): boolean => 'state' in update && isTerminal(update.state);

function artifactsIn({ update }: Arrival): string[] {
  if (update.kind === 'snapshot') return update.artifacts.map(({ artifactId }) => artifactId);
  return update.kind === 'artifact' ? [update.artifact.artifactId] : [];
}

/** An end seals every artifact, and a notice can let a held end go out. */
export function artifactsNeeded(arrivals: Arrival[]): string[] | 'all' {
  if (arrivals.some((arrival) => isEnd(arrival) || !isUpdate(arrival.update))) return 'all';
  const needed = new Set<string>();
  for (const arrival of arrivals) for (const artifactId of artifactsIn(arrival)) needed.add(artifactId);
  return [...needed];
}

/** Whether a chunk can be judged without the stored parts. They are read if sealed, or to check Google ADK's draft mark. */
function isPlain(
  { append, artifact, metadata }: ArtifactUpdate,
  heads: ReadonlyMap<string, ArtifactHead>,
): boolean {
  const head = heads.get(artifact.artifactId);
  return append && !head?.sealed && !(head?.partial === undefined && hasAdkMarks(metadata));
}

/** Of the artifacts that `artifactsNeeded` asked for, those whose parts the rules will read. */
export function partsNeeded(
  arrivals: Arrival[],
  artifacts: ReadonlyMap<string, ArtifactHead>,
): ArtifactHead[] {
  if (artifacts.size === 0) return [];
  const needed = new Set<string>();
  let mayHaveSealed = false;
  for (const arrival of arrivals) {
    const { update } = arrival;
    if (update.kind === 'snapshot' && isEnd(arrival)) return [...artifacts.values()];
    const isPlainChunk = update.kind === 'artifact' && !mayHaveSealed && isPlain(update, artifacts);
    if (!isPlainChunk) for (const artifactId of artifactsIn(arrival)) needed.add(artifactId);
    mayHaveSealed ||= isEnd(arrival) || (update.kind === 'artifact' && update.lastChunk);
  }
  return [...needed].flatMap((artifactId) => artifacts.get(artifactId) ?? []);
}
