// Decides which of an arrival's files stay in their parts, and takes the others out before the arrival is queued.
import { LRUCache } from 'lru-cache';
import pMap from 'p-map';
import {
  artifactPartsIn,
  groupChunks,
  hasSignature,
  MAX_INLINE_BYTES,
  MIN_STORED_BYTES,
  partsIn,
  sizeOf,
} from '../protocol/files.js';
import type { Part, Update } from '../protocol/model.js';
import type { Store } from '../redis/store.js';
import { fileBytesOf, readWhole } from '../support/file-bytes.js';
import { sum } from '../support/objects.js';
import { subjectOf, type Arrival } from '../tasks/arrival.js';
import { isUpdate } from '../tasks/rules.js';
import type { FileKeeper } from './file-keeper.js';
import { spooledParts } from './spooled-parts.js';

const AT_ONCE = 8;

const isMovable = (part: Part): boolean =>
  part.raw === undefined ? spooledParts.has(part) : sizeOf(part) >= MIN_STORED_BYTES;

/** The parts of an arrival that could go to the archive, and have not yet. */
export function movableParts({ update, quarantine }: Arrival): Part[] {
  const hasPlace = isUpdate(update) && update.kind !== 'message' && quarantine === undefined;
  return hasPlace ? partsIn(update).filter(isMovable) : [];
}

/** How much an arrival's JSON grows when `inlineSpooled` is called. */
export function spooledBytesOf(parts: Part[]): number {
  return sum(parts.filter((part) => spooledParts.has(part)).map((part) => Math.ceil((sizeOf(part) * 4) / 3)));
}

/** Puts the bytes that wait in temporary files back into their parts. */
export async function inlineSpooled(parts: Part[]): Promise<void> {
  for (const part of parts) {
    const waiting = spooledParts.get(part);
    if (!waiting) continue;
    part.raw = (await readWhole(waiting.file)).toString('base64');
    delete part.stored;
    spooledParts.delete(part);
    waiting.release();
  }
}

export class ArrivingFiles {
  /** By task and artifact: the size of the chunks that this process has taken in. */
  readonly #chunkBytes = new LRUCache<string, number>({ max: 10_000 });

  constructor(
    private readonly store: Store,
    private readonly keeper: FileKeeper,
  ) {}

  /** Those of `parts` that are a large file, or a chunk of one. */
  large(arrival: Arrival, parts: Part[]): Part[] {
    const update = arrival.update as Update;
    if (update.kind === 'artifact') {
      const key = `${subjectOf(arrival)} ${update.artifact.artifactId}`;
      const bytes = (update.append ? (this.#chunkBytes.get(key) ?? 0) : 0) + sum(parts.map(sizeOf));
      this.#chunkBytes.set(key, bytes);
      if (update.append && bytes > MAX_INLINE_BYTES) return parts;
    }
    const files = artifactPartsIn(update).flatMap(groupChunks);
    const chunks = new Set(files.filter((file) => sum(file.map(sizeOf)) > MAX_INLINE_BYTES).flat());
    return parts.filter((part) => chunks.has(part) || sizeOf(part) > MAX_INLINE_BYTES);
  }

  /** Stores these parts' bytes, and changes the parts to say so. Resolves to false if it leaves them as they are. */
  async move(arrival: Arrival, parts: Part[]): Promise<boolean> {
    if (parts.length === 0) return false;
    const update = arrival.update as Update;
    const subject = subjectOf(arrival);
    // Apply will quarantine what names another context. Its files may be someone else's, so this task must not get them.
    const { contextId = update.contextId } = (await this.store.subjects.head(subject))?.about ?? {};
    if (contextId !== (update.contextId ?? contextId)) return false;

    const isAppended = update.kind === 'artifact' && update.append;
    const mayBeChunks = new Set(artifactPartsIn(update).flatMap((own) => own.slice(isAppended ? 0 : 1)));
    const moveOne = async (part: Part): Promise<void> => {
      const waiting = spooledParts.get(part);
      const file = waiting?.file ?? fileBytesOf(Buffer.from(part.raw as string, 'base64'));
      await this.keeper.keep(subject, file, { isPushed: arrival.source === 'push', repairs: arrival.isSync });
      delete part.raw;
      part.stored = { size: file.size, sha256: file.sha256 };
      if (mayBeChunks.has(part) && hasSignature(part.mediaType, file.start)) part.stored.beginsFile = true;
      spooledParts.delete(part);
      waiting?.release();
    };
    await pMap(parts, moveOne, { concurrency: AT_ONCE });
    return true;
  }
}
