import { MAX_PAGE_BYTES } from '../../../support/paging.js';
import { parseStored } from '../../../support/objects.js';
import type { ArtifactHead, StoredEvent } from '../../../tasks/head.js';
import { Assembly, mergeRanges, rangeOf, type SeqRange } from '../../../tasks/parts.js';
import type { Database } from '../../connection/database.js';
import { PIECE_BYTES, readList } from '../lists.js';
import type { Pack, Packs } from './packs.js';
import { damaged, type StoredSubject } from './read.js';

/** A subject was packed, unpacked or removed while its content was being read. Read it again. */
export class MovedError extends Error {}

function parse(subject: string, json: string): StoredEvent {
  try {
    return JSON.parse(json) as StoredEvent;
  } catch {
    // The parser's own message would quote the content.
    throw damaged(subject);
  }
}

/**
 * Reads what a subject holds beside its heads, whether it is live, packed or archived. Events never change, so they
 * agree with a head that was read earlier. Each method may throw a `MovedError`.
 */
export class Contents {
  constructor(
    private readonly db: Database,
    private readonly packs: Packs,
  ) {}

  async #pack(stored: StoredSubject): Promise<Pack> {
    const pack = await this.packs.open(stored);
    if (!pack) throw new MovedError();
    return pack;
  }

  async #hasChanged({ subject, version }: StoredSubject): Promise<boolean> {
    const head = this.db.partitionFor(subject).head(subject);
    return (await this.db.hget(head, 'version')) !== version;
  }

  /** The JSON of a range of events, a piece at a time. */
  async *#pieces(stored: StoredSubject, [fromSeq, toSeq]: SeqRange): AsyncGenerator<string[]> {
    const { subject, place, liveBytes } = stored;
    if (place !== 'live') return yield (await this.#pack(stored)).events.slice(fromSeq - 1, toSeq);
    const limit = toSeq - fromSeq + 1;
    const range = { from: fromSeq - 1, limit, isSmall: liveBytes <= PIECE_BYTES };
    let count = 0;
    for await (const piece of readList(this.db, this.db.partitionFor(subject).events(subject), range)) {
      count += piece.length;
      yield piece;
    }
    if (count < limit) throw (await this.#hasChanged(stored)) ? new MovedError() : damaged(subject);
  }

  /** Resolves to the size of what was read too. */
  async #assemble(stored: StoredSubject, ranges: SeqRange[]): Promise<[Assembly, bytes: number]> {
    const assembly = new Assembly();
    let bytes = 0;
    for (const range of mergeRanges(ranges)) {
      for await (const piece of this.#pieces(stored, range)) {
        for (const json of piece.filter((each) => each.startsWith('{"type":"artifact.updated"'))) {
          assembly.take(parse(stored.subject, json));
          bytes += json.length;
        }
      }
    }
    return [assembly, bytes];
  }

  /** The subject with the parts of these artifacts. */
  async withParts(stored: StoredSubject, artifacts: ArtifactHead[]): Promise<StoredSubject> {
    if (artifacts.length === 0) return stored;
    const [assembly, bytes] = await this.#assemble(stored, artifacts.map(rangeOf));
    const parts = new Map(
      artifacts.map(({ info: { artifactId } }) => [artifactId, assembly.parts.get(artifactId) ?? []]),
    );
    return { ...stored, parts, bytes: stored.bytes + bytes };
  }

  /** The subject with all its parts and its history. It must have been read with those heads and that history. */
  async whole(stored: StoredSubject): Promise<StoredSubject> {
    const whole = await this.withParts(stored, [...stored.artifacts.values()]);
    if (stored.place === 'live') return whole;
    const { history } = await this.#pack(stored);
    return { ...whole, history: parseStored(history) ?? [], bytes: whole.bytes + (history ?? '').length };
  }

  /** Up to `limit` events after `afterSeq` as they are stored; fewer if they are large. */
  async events(stored: StoredSubject, afterSeq: number, limit: number): Promise<StoredEvent[]> {
    const range: SeqRange = [afterSeq + 1, Math.min(afterSeq + limit, stored.head?.seq ?? 0)];
    const events: StoredEvent[] = [];
    let bytes = 0;
    if (range[0] > range[1]) return events;
    for await (const piece of this.#pieces(stored, range)) {
      for (const json of piece) {
        events.push(parse(stored.subject, json));
        if ((bytes += json.length) >= MAX_PAGE_BYTES) return events;
      }
    }
    return events;
  }

  /** Returns the function that gives each of some consecutive events its parts. Call it for them in order. */
  async filler(stored: StoredSubject, events: StoredEvent[]): Promise<(event: StoredEvent) => StoredEvent> {
    const before = (events[0]?.seq ?? 1) - 1;
    const ranges = events.flatMap(({ partsIn }): SeqRange[] =>
      partsIn ? [[partsIn[0], Math.min(partsIn[1] ?? before, before)]] : [],
    );
    const [assembly] = await this.#assemble(stored, ranges);
    return (event) => assembly.fill(event);
  }

  /** The entries of a subject's log or outcomes. Both can grow beside a pack. */
  async list(stored: StoredSubject, name: 'log' | 'outcomes'): Promise<string[]> {
    const { subject, place } = stored;
    const keys = this.db.partitionFor(subject);
    const packed = place === 'live' ? [] : (await this.#pack(stored))[name];
    const replies = await this.db.use((redis) =>
      redis.multi().lrange(keys[name](subject), 0, -1).hmget(keys.head(subject), 'version', 'place').exec(),
    );
    if (!replies || replies.some(([error]) => error)) throw damaged(subject);
    const [live, [version, placeNow]] = replies.map(([, reply]) => reply) as [string[], (string | null)[]];
    if (place === 'live' ? placeNow !== null : version !== stored.version) throw new MovedError();
    return [...packed, ...live];
  }
}
