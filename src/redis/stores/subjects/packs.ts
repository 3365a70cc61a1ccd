// A task that has come to rest is packed: all but its heads becomes one compressed value.
import { promisify } from 'node:util';
import { brotliCompress, brotliDecompress, constants } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { pack, unpack } from 'msgpackr';
import { presentPack } from '../../../migrations/on-read.js';
import { TIMINGS } from '../../../scheduling/timings.js';
import type { Archive } from '../../../support/archive.js';
import { uniqueId } from '../../../support/ids.js';
import type { Database } from '../../connection/database.js';
import { FORMAT } from '../../connection/format.js';
import type { PartitionKeys } from '../../connection/keys.js';
import { Args, type Command } from '../../connection/scripts.js';
import { inPieces, readList, sizeOf } from '../lists.js';
import { damaged, type StoredSubject } from './read.js';

/** The subject's live keys, text for text. Part of the stored format. */
export interface Pack {
  /** The format that wrote it. */
  format?: number;
  events: string[];
  log: string[];
  seen: string[];
  outcomes: string[];
  history: string | null;
}

type PackResult = 'done' | 'conflict' | 'owed';

/** The thorough quality saves about a sixth more, and takes twenty times as long. */
const QUALITY = { quick: 5, thorough: 10 };
const MAX_THOROUGH_BYTES = 512 << 10;
/** One page, or one replay, reads the same pack many times in a row. */
const CACHE = { maxSize: 32 << 20, ttl: 2000, ttlAutopurge: true };

const compress = promisify(brotliCompress);
const decompress = promisify(brotliDecompress);

export class Packs {
  readonly #opened = new LRUCache<string, Pack>(CACHE);

  constructor(
    private readonly db: Database,
    private readonly archive: Archive,
  ) {}

  /** The compressed value, from Redis or from the archive. Undefined if the subject has changed since it was read. */
  async bytes({ subject, version }: StoredSubject): Promise<Buffer | undefined> {
    const head = this.db.partitionFor(subject).head(subject);
    const [current, bytes, name, checksum] = await this.db.use((redis) =>
      redis.hmgetBuffer(head, 'version', 'pack', 'object', 'checksum'),
    );
    if (String(current) !== version) return undefined;
    if (bytes) return bytes;
    if (!name) throw damaged(subject);
    try {
      return await this.archive.get({ name: String(name), checksum: String(checksum) });
    } catch (error) {
      // The object goes when its task is removed.
      if ((await this.db.hget(head, 'version')) !== version) return undefined;
      throw error;
    }
  }

  /** Undefined if the subject has changed since it was read. */
  async open(stored: StoredSubject): Promise<Pack | undefined> {
    const key = `${stored.subject} ${stored.version}`;
    const known = this.#opened.get(key);
    if (known) return known;
    const bytes = await this.bytes(stored);
    if (!bytes) return undefined;
    try {
      const plain = await decompress(bytes);
      const opened = presentPack(unpack(plain) as Pack);
      this.#opened.set(key, opened, { size: plain.length });
      return opened;
    } catch {
      throw damaged(stored.subject);
    }
  }

  async #gather(keys: PartitionKeys, subject: string, maxBytes: number): Promise<Pack | undefined> {
    const db = this.db;
    const events: string[] = [];
    let bytes = 0;
    for await (const piece of readList(db, keys.events(subject))) {
      bytes += sizeOf(piece);
      if (bytes > maxBytes) return undefined;
      for (const event of piece) events.push(event);
    }
    const [log, outcomes, seen, history] = await db.use((redis) =>
      Promise.all([
        redis.lrange(keys.log(subject), 0, -1),
        redis.lrange(keys.outcomes(subject), 0, -1),
        redis.smembers(keys.seen(subject)),
        redis.hget(keys.head(subject), 'history'),
      ]),
    );
    if (bytes + sizeOf(log) + (history ?? '').length > maxBytes) return undefined;
    // Sorted keys share their beginnings, and so compress better.
    return { format: FORMAT, events, history, log, outcomes, seen: seen.sort() };
  }

  /**
   * One write swaps the live keys for the pack, unless the subject has changed or a subscriber still needs it.
   * A subject of over `maxBytes` stays as it is.
   */
  async pack(stored: StoredSubject, maxBytes: number, isHurried = false): Promise<PackResult> {
    const { subject, version } = stored;
    const keys = this.db.partitionFor(subject);
    const run = (outcomes: number, ...value: Buffer[]): Promise<PackResult> =>
      this.db.script('pack', keys, new Args(subject, version, uniqueId(), outcomes), ...value);
    const outlook = await run(0);
    if (outlook !== 'done') return outlook;
    const content = await this.#gather(keys, subject, maxBytes);
    if (!content) return this.leave(stored);
    const plain = pack(content);
    const params = {
      [constants.BROTLI_PARAM_QUALITY]:
        QUALITY[isHurried || plain.length > MAX_THOROUGH_BYTES ? 'quick' : 'thorough'],
      [constants.BROTLI_PARAM_SIZE_HINT]: plain.length,
    };
    return run(content.outcomes.length, await compress(plain, { params }));
  }

  /** Takes a subject off the list of those to pack. */
  async leave(stored: StoredSubject): Promise<'done' | 'conflict'> {
    const resting = this.db.partitionFor(stored.subject).resting();
    const isLeft = await this.db.writeIfUnchanged(stored, [['ZREM', resting, stored.subject]]);
    return isLeft ? 'done' : 'conflict';
  }

  /** Makes a subject live again, for news that has come late. Its keys are built aside, and then renamed in one write. */
  async unpack(stored: StoredSubject): Promise<void> {
    const { subject, version } = stored;
    const packed = await this.open(stored);
    if (!packed) return;
    const keys = this.db.partitionFor(subject);
    const contents: [command: string, key: string, entries: string[]][] = [
      ['RPUSH', keys.events(subject), packed.events],
      ['RPUSH', keys.log(subject), packed.log],
      ['SADD', keys.seen(subject), packed.seen],
    ];
    const deleteAt = this.db.now() + TIMINGS.archive.replacedMs;
    const args = new Args(subject, version, uniqueId(), deleteAt, packed.history ?? '').list(packed.outcomes);
    const cleanup: Command[] = [];
    try {
      for (const [command, key, entries] of contents.filter(([, , each]) => each.length > 0)) {
        const staged = keys.staged(uniqueId());
        cleanup.push(['UNLINK', staged]);
        for (const piece of inPieces(entries))
          await this.db.write(keys, [
            [command, staged, ...piece],
            ['PEXPIRE', staged, TIMINGS.storage.stagingMs],
          ]);
        args.add(staged, key, command === 'SADD' ? 'SCARD' : 'LLEN', entries.length);
      }
      await this.db.script('unpack', keys, args);
    } catch (error) {
      // If Redis is full, what was staged would keep it so.
      await this.db.write(keys, cleanup);
      throw error;
    }
  }
}
