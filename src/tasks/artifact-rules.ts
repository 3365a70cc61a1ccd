import { MAX_ARTIFACTS } from '../protocol/limits.js';
import { isTerminal, type Artifact, type ArtifactUpdate, type Part } from '../protocol/model.js';
import { adkMark, hasAdkMarks } from '../protocol/vendors/marks.js';
import { canonicalJson } from '../support/ids.js';
import { chunkKey } from './dedupe-keys.js';
import { APPLIED, duplicate, stale, type Draft, type Judgement } from './draft.js';
import { byContent } from './file-identity.js';
import { lengthOf } from './following-rules.js';
import { noteGap } from './gap-rules.js';
import type { ArtifactHead, EventFields } from './head.js';
import { difference, isChainTooLong, rangeOf, sizeOfParts } from './parts.js';

const same = (a: unknown, b: unknown): boolean => canonicalJson(a) === canonicalJson(b);

const samePart = (a: Part, b: Part): boolean =>
  a.stored || b.stored ? same(byContent(a, 0), byContent(b, 0)) : same(a, b);

/** How the parts that arrived relate to the stored ones. */
function compare(arrived: Part[], stored: Part[]): 'equal' | 'extends' | 'prefix' | 'differs' {
  const agree = arrived.every(
    (part, index) => index >= stored.length || samePart(part, stored[index] as Part),
  );
  if (!agree) return 'differs';
  if (arrived.length === stored.length) return 'equal';
  return arrived.length > stored.length ? 'extends' : 'prefix';
}

function infoOf({ parts: _parts, ...info }: Artifact): ArtifactHead['info'] {
  return info;
}

/** Refuses a new artifact if the task has too many, since its end reads and writes them all at once. */
function judgeCount(draft: Draft, { artifactId }: Artifact): Judgement | undefined {
  if ((draft.task.artifactCount ?? 0) < MAX_ARTIFACTS || draft.artifact(artifactId)) return undefined;
  const message = `The task has more than the limit of ${MAX_ARTIFACTS} artifacts`;
  noteGap(draft, { code: 'too_large', message });
  return stale(`the task has reached the limit of ${MAX_ARTIFACTS} artifacts`);
}

function add(draft: Draft, artifact: Artifact): ArtifactHead {
  const { artifactCount: order = 0 } = draft.task;
  draft.task.artifactCount = order + 1;
  const head: ArtifactHead = {
    info: infoOf(artifact),
    order,
    seq: 0,
    fromSeq: draft.head.seq + 1,
    basis: 'nothing',
    length: 0,
    startLength: 0,
    sealed: false,
    complete: false,
  };
  draft.artifacts.set(artifact.artifactId, head);
  return head;
}

/** What the agent attached to the artifact update itself. */
function metadataOf({ arrival: { update } }: Draft): Pick<EventFields, 'metadata'> | undefined {
  return update.kind === 'artifact' && update.metadata ? { metadata: update.metadata } : undefined;
}

/** The dedupe keys of the chunks that an artifact held when it was sealed. */
function sealedKeys(draft: Draft, { info: { artifactId }, startLength, sinceSeal }: ArtifactHead): string[] {
  if (sinceSeal === undefined) return [];
  const parts = draft.partsOf(artifactId);
  return parts
    .slice(startLength, parts.length - sinceSeal)
    .map((part) => chunkKey(draft.arrival, artifactId, part));
}

/** Whether the arrival's content was applied before or, if it is a chunk, was stored when its artifact was sealed. */
export function wasStored(draft: Draft, artifactId: string): boolean {
  const known = draft.artifact(artifactId);
  const sealed = new Set(known && sealedKeys(draft, known));
  return draft.arrival.contentKeys.every((key) => draft.hasSeen(key) || sealed.has(key));
}

function emitUpdate(draft: Draft, head: ArtifactHead, parts: Part[], fields: EventFields): void {
  head.seq = draft.emit('artifact.updated', {
    artifact: { ...head.info, parts },
    ...fields,
    ...metadataOf(draft),
  });
  head.complete = false;
}

function extend(draft: Draft, head: ArtifactHead, parts: Part[]): void {
  emitUpdate(draft, head, parts, { append: true });
  if (head.length !== undefined) head.length += lengthOf(parts);
  if (head.sinceSeal !== undefined) head.sinceSeal += parts.length;
}

/** The first `startLength` of the new parts are not chunks. */
function replace(draft: Draft, head: ArtifactHead, parts: Part[], startLength: number): void {
  // The sealed chunks are about to go, and a repeat of one must still be known.
  for (const key of sealedKeys(draft, head)) draft.dedupeKeys.push(key);
  const delta = difference(parts, draft.partsOf(head.info.artifactId));
  const deltaBytes = delta && (head.deltaBytes ?? 0) + sizeOfParts(delta.parts);
  const events = draft.head.seq - head.fromSeq;
  const change = delta && !isChainTooLong(events, deltaBytes ?? 0, sizeOfParts(parts)) ? delta : undefined;
  head.deltaBytes = change && deltaBytes;
  const earlier: EventFields | undefined = change && { keeps: change.keeps, partsIn: [head.fromSeq] };
  emitUpdate(draft, head, change?.parts ?? parts, { append: false, ...earlier });
  if (!change) head.fromSeq = head.seq;
  Object.assign(head, { startLength, length: lengthOf(parts), sinceSeal: undefined });
}

/** From here on, a chunk that repeats one of those stored now is a duplicate. */
export function seal(head: ArtifactHead): void {
  head.sealed = true;
  head.sinceSeal = 0;
}

export function complete(draft: Draft, head: ArtifactHead): void {
  if (head.complete) return;
  head.complete = true;
  // The parts are not stored again: that one write could be larger than all the room that Redis has left.
  draft.emit('artifact.completed', {
    artifact: { ...head.info, parts: [] },
    partsIn: rangeOf(head),
    ...metadataOf(draft),
  });
}

function finish(draft: Draft, head: ArtifactHead): void {
  seal(head);
  complete(draft, head);
}

function sealIfLate(draft: Draft, head: ArtifactHead): void {
  if (isTerminal(draft.task.state)) seal(head);
}

/** A stream's chunk knows its place, so it cannot be doubled by a poll, a snapshot or another stream. */
function judgeStreamed(
  draft: Draft,
  known: ArtifactHead | undefined,
  { artifact, lastChunk }: ArtifactUpdate,
): Judgement | undefined {
  const { offset } = draft.arrival;
  const length = known ? known.length : 0;
  const end = (offset ?? Infinity) + lengthOf(artifact.parts);
  if (length !== undefined && offset === length && !(end === length && known?.complete)) return undefined;
  if (known && end <= (length ?? -1)) {
    if (lastChunk && end === length) finish(draft, known);
    return duplicate('this chunk is stored');
  }
  draft.task.polling.urgent = true;
  return stale('it does not follow on from what is stored, so the task is fetched');
}

function judgePushed(
  draft: Draft,
  known: ArtifactHead | undefined,
  { artifact }: ArtifactUpdate,
): Judgement | undefined {
  // Its start may have been lost.
  if (!known) draft.task.polling.urgent = true;
  if (known?.basis === 'fetch' && draft.canFetch) {
    draft.task.polling.urgent = true;
    return stale('a fetch may already have brought this chunk, so the task is fetched again');
  }
  // An empty chunk has no content to repeat; it can only close the artifact.
  const isRepeat =
    artifact.parts.length > 0 ? known?.sealed && wasStored(draft, artifact.artifactId) : known?.complete;
  return isRepeat ? duplicate('this chunk was held when the artifact or the task ended') : undefined;
}

function applyChunk(draft: Draft, update: ArtifactUpdate): Judgement {
  const { artifact, lastChunk } = update;
  const known = draft.artifact(artifact.artifactId);
  const isStreamed = draft.arrival.source === 'stream';
  const refusal = (isStreamed ? judgeStreamed : judgePushed)(draft, known, update);
  if (refusal) return refusal;

  const head = known ?? add(draft, artifact);
  // Nothing came before it, so no late start is to be put in front.
  if (isStreamed && !known) head.basis = 'update';
  const metadata = artifact.metadata && { metadata: { ...head.info.metadata, ...artifact.metadata } };
  head.info = { ...head.info, ...infoOf(artifact), ...metadata };
  if (artifact.parts.length > 0) extend(draft, head, artifact.parts);
  if (lastChunk) finish(draft, head);
  return APPLIED;
}

function applyWhole(draft: Draft, { artifact, lastChunk }: ArtifactUpdate): Judgement {
  const key = draft.arrival.contentKeys[0] as string;
  const known = draft.artifact(artifact.artifactId);
  const stored = draft.partsOf(artifact.artifactId);
  const relation = known && known.basis !== 'nothing' ? compare(artifact.parts, stored) : 'differs';
  const unchanged = known && relation === 'equal' && same(known.info, infoOf(artifact));

  if (unchanged && lastChunk && !known.complete) {
    finish(draft, known);
    return APPLIED;
  }
  if (unchanged || draft.hasSeen(key)) return duplicate('this artifact was applied before');
  if (relation === 'prefix' && known?.basis !== 'update')
    return stale('a snapshot has already brought more of it');

  const head = known ?? add(draft, artifact);
  const lateStart = known?.basis === 'nothing' && !lastChunk;
  const wasComplete = lateStart && head.complete;
  draft.dedupeKeys.push(key);
  head.info = lateStart ? { ...infoOf(artifact), ...head.info } : infoOf(artifact);
  head.basis = 'update';
  head.sealed &&= lateStart;
  replace(draft, head, lateStart ? artifact.parts.concat(stored) : artifact.parts, artifact.parts.length);
  if (lastChunk || wasComplete) finish(draft, head);
  else sealIfLate(draft, head);
  return APPLIED;
}

/** A poll may have brought the content first, but only the update says whether it is a piece of a draft. */
function noteAdkMark(draft: Draft, { artifact, metadata }: ArtifactUpdate, { verdict }: Judgement): void {
  const head = hasAdkMarks(metadata) && draft.artifact(artifact.artifactId);
  if (!head) return;
  const isPiece = adkMark(metadata, 'partial') === true;
  if (!isPiece || verdict === 'applied') {
    head.partial = isPiece;
  } else if (head.partial === undefined) {
    // A late piece must not turn the whole text, which has taken its place, back into a draft.
    const stored = draft.partsOf(artifact.artifactId);
    if (artifact.parts.every((part) => stored.some((each) => samePart(each, part)))) head.partial = true;
  }
}

export function applyArtifactUpdate(draft: Draft, update: ArtifactUpdate): Judgement {
  const judgement =
    judgeCount(draft, update.artifact) ?? (update.append ? applyChunk : applyWhole)(draft, update);
  noteAdkMark(draft, update, judgement);
  return judgement;
}

/** Makes the stored artifact equal to this one, with an event for only the new parts if it can. */
export function adopt(draft: Draft, artifact: Artifact): ArtifactHead {
  const known = draft.artifact(artifact.artifactId);
  const stored = draft.partsOf(artifact.artifactId);
  const relation = known ? compare(artifact.parts, stored) : 'differs';
  const head = known ?? add(draft, artifact);
  if (relation === 'equal' && same(head.info, infoOf(artifact))) return head;

  head.info = infoOf(artifact);
  head.basis = draft.arrival.source === 'push' ? 'snapshot' : 'fetch';
  if (relation === 'extends') {
    extend(draft, head, artifact.parts.slice(stored.length));
  } else {
    head.sealed = false;
    // Google ADK marked the old parts as a draft. The new ones may be its whole text.
    if (head.partial) head.partial = undefined;
    replace(draft, head, artifact.parts, 0);
  }
  return head;
}

/** `behind`: the snapshot's status is an old one, so it may add to the record but not overwrite it. */
export function applySnapshotArtifact(
  draft: Draft,
  artifact: Artifact,
  key: string,
  behind: boolean,
): Judgement {
  const refusal = judgeCount(draft, artifact);
  if (refusal) return refusal;
  const known = draft.artifact(artifact.artifactId);
  if (known) {
    const relation = compare(artifact.parts, draft.partsOf(artifact.artifactId));
    if (relation === 'equal' && same(known.info, infoOf(artifact)))
      return duplicate('this artifact is stored');
    const overrides = draft.arrival.isSync && draft.fetchedAfter(known.seq) && artifact.parts.length > 0;
    if (relation === 'prefix' && !overrides) return stale('more of this artifact is stored');
    if (!draft.fetchedAfter(known.seq) || behind) {
      if (draft.hasSeen(key)) return duplicate('this artifact was applied before');
      const overtaken = behind || draft.arrival.source !== 'push';
      if (relation !== 'extends' && overtaken && known.basis !== 'nothing') {
        return stale('a later version of this artifact is stored');
      }
    }
  }
  draft.dedupeKeys.push(key);
  sealIfLate(draft, adopt(draft, artifact));
  return APPLIED;
}
