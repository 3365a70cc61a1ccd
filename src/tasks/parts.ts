// An artifact's parts are stored once, in the events that brought them. A replacement stores only what is new in it,
// and now and then all of it, so that a read need not go back to the first version.
import type { Part } from '../protocol/model.js';
import type { ArtifactHead, StoredEvent } from './head.js';

export type SeqRange = [fromSeq: number, toSeq: number];

/** A shorter common beginning would save less than it costs to note. */
const MIN_KEPT = 64;
/** Reading a few events that are not needed costs less than another command. */
const MAX_GAP = 8;

/** About what an event takes beside its parts. */
const EVENT_BYTES = 200;
/** A chain of deltas that is smaller than this costs no more to read than one event. */
const SHORT_CHAIN_BYTES = 2048;

const textIn = (parts: Part[]): string => parts.reduce((all, { text = '' }) => all + text, '');

function commonLength(a: string, b: string): number {
  if (a.startsWith(b)) return b.length;
  let length = 0;
  while (length < a.length && a[length] === b[length]) length += 1;
  return length;
}

/** `parts` without what they begin with of `before`. Undefined if that is too little to be worth it. */
export function difference(
  parts: Part[],
  before: Part[],
): { keeps: NonNullable<StoredEvent['keeps']>; parts: Part[] } | undefined {
  let [count, saved] = [0, 0];
  for (const part of parts.slice(0, before.length)) {
    const json = JSON.stringify(part);
    if (json !== JSON.stringify(before[count])) break;
    count += 1;
    saved += json.length;
  }
  const rest = parts.slice(count);
  const text = rest[0]?.text ?? '';
  // An agent may also have joined its chunks into one part.
  const old = textIn(before.slice(count));
  const characters = commonLength(text, old);
  if (saved + characters < MIN_KEPT) return undefined;
  if (characters === 0) return { keeps: [count], parts: rest };
  rest[0] = { ...rest[0], text: text.slice(characters) };
  return { keeps: [count, old.length - characters], parts: rest };
}

/** About how many bytes some parts take. */
export const sizeOfParts = (parts: Part[]): number =>
  parts.reduce((sum, part) => sum + JSON.stringify(part).length, 0);

/**
 * Whether to store a whole copy in place of one more delta. `events` and `deltaBytes` have come since the last one.
 * So a read costs a few times the artifact's size, and the copies add at most half to what is stored.
 */
export function isChainTooLong(events: number, deltaBytes: number, wholeBytes: number): boolean {
  return events * EVENT_BYTES + deltaBytes > 2 * wholeBytes + SHORT_CHAIN_BYTES;
}

export function rangeOf({ fromSeq, seq }: ArtifactHead): SeqRange {
  return [fromSeq, seq];
}

/** As few ranges as cover the given ones, in order. */
export function mergeRanges(ranges: SeqRange[]): SeqRange[] {
  const merged: SeqRange[] = [];
  for (const [from, to] of ranges.filter(([first, last]) => first <= last).sort(([a], [b]) => a - b)) {
    const last = merged.at(-1);
    if (last && from <= last[1] + MAX_GAP) last[1] = Math.max(last[1], to);
    else merged.push([from, to]);
  }
  return merged;
}

/** Puts artifacts' parts together from their events, which it must be given in order. */
export class Assembly {
  readonly #parts = new Map<string, Part[]>();

  /** Starts from parts that are already known. */
  constructor(known: ReadonlyMap<string, Part[]> = new Map()) {
    for (const [artifactId, parts] of known) this.#parts.set(artifactId, [...parts]);
  }

  /** By artifact. Later events change these arrays. */
  get parts(): ReadonlyMap<string, Part[]> {
    return this.#parts;
  }

  take({ type, artifact, append, keeps = [0] }: StoredEvent): void {
    if (type !== 'artifact.updated' || !artifact) return;
    const parts = this.#parts.get(artifact.artifactId) ?? [];
    this.#parts.set(artifact.artifactId, parts);
    const [count, less] = keeps;
    const replaced = append ? [] : parts.splice(count);
    for (const part of artifact.parts) parts.push(part);
    if (less === undefined) return;
    const [old, first] = [textIn(replaced), artifact.parts[0] as Part];
    // Slicing copies the text, and most often all of it is kept.
    const text = (less === 0 ? old : old.slice(0, -less)) + first.text;
    parts[parts.length - artifact.parts.length] = { ...first, text };
  }

  /** Takes an event, and returns it with all of its parts. */
  fill(event: StoredEvent): StoredEvent {
    this.take(event);
    const { artifact, partsIn } = event;
    if (!artifact || !partsIn) return event;
    return { ...event, artifact: { ...artifact, parts: [...(this.#parts.get(artifact.artifactId) ?? [])] } };
  }
}
