// A task that has come to rest is packed: all but its head becomes one compressed value.
import { promisify } from 'node:util';
import { brotliCompress, brotliDecompress, constants } from 'node:zlib';
import { pack, unpack } from 'msgpackr';
import { InboxError } from '../../../support/errors.js';
import { uniqueId } from '../../../support/ids.js';
import type { Database } from '../../connection/database.js';
import type { PartitionKeys } from '../../connection/keys.js';
import { Args } from '../../connection/scripts.js';
import type { StoredSubject } from './read.js';

/** The subject's live keys, text for text. Part of the stored format. */
export interface Pack {
  events: string[];
  log: string[];
  seen: string[];
  parts: [artifactId: string, chunks: string[]][];
  history: string | null;
}

/** The most that one trip to Redis should carry. */
const PIECE_BYTES = 1 << 20;
/** What a worker has restored is dropped after this long, if it dies before it is done. */
const STAGING_MS = 600_000;
/** Higher ones take many times as long, for a few percent. */
const QUALITY = 5;

const compress = promisify(brotliCompress);
const decompress = promisify(brotliDecompress);

/** Reads a list in pieces. They start small and grow while the entries are small. */
async function readList(
  db: Database,
  key: string,
  { from = 0, limit = Infinity, maxBytes = Infinity } = {},
): Promise<string[]> {
  const entries: string[] = [];
  for (let bytes = 0; entries.length < limit && bytes < maxBytes;) {
    const fitting = Math.ceil((PIECE_BYTES * entries.length) / Math.max(bytes, 1));
    const start = from + entries.length;
    const count = Math.min(Math.max(fitting, 1), 4 * entries.length + 2, limit - entries.length);
    const read = await db.use((redis) => redis.lrange(key, start, start + count - 1));
    for (const entry of read) {
      entries.push(entry);
      bytes += entry.length;
    }
    if (read.length < count) break;
  }
  return entries;
}

const sizeOf = (entries: string[]): number => entries.reduce((sum, { length }) => sum + length, 0);

function* inPieces(entries: string[]): Generator<string[]> {
  let [from, bytes] = [0, 0];
  for (const [index, { length }] of entries.entries()) {
    bytes += length;
    if (bytes < PIECE_BYTES && index - from < 999 && index < entries.length - 1) continue;
    yield entries.slice(from, index + 1);
    [from, bytes] = [index + 1, 0];
  }
}

export class Packs {
  readonly #db: Database;

  constructor(db: Database) {
    this.#db = db;
  }

  /** The subject's version, and its pack if it has one. */
  async read(subject: string): Promise<{ version: string; pack?: Pack }> {
    const head = this.#db.partitionFor(subject).head(subject);
    const [stored, bytes] = await this.#db.use((redis) => redis.hmgetBuffer(head, 'version', 'pack'));
    const version = String(stored ?? '');
    try {
      return { version, pack: bytes ? (unpack(await decompress(bytes)) as Pack) : undefined };
    } catch {
      throw new InboxError('internal', `what Redis holds of ${subject} is damaged`);
    }
  }

  /**
   * Part of a subject's events or log, whether it is live or packed. A list goes and comes back whole, so
   * entries that were read are right. Only an empty read must be asked about.
   */
  async list(
    subject: string,
    name: 'events' | 'log',
    range: { from?: number; limit?: number; maxBytes?: number } = {},
  ): Promise<string[]> {
    const { from = 0, limit = Infinity, maxBytes = Infinity } = range;
    const key = this.#db.partitionFor(subject)[name](subject);
    for (let knownVersion; ;) {
      // The log is short, and drops its oldest entries, so it is read at one instant.
      const live = await (name === 'log'
        ? this.#db.use((redis) => redis.lrange(key, 0, -1))
        : readList(this.#db, key, range));
      const isWhole = live.length >= limit || sizeOf(live) >= maxBytes;
      if (isWhole || (live.length > 0 && (await this.#db.use((redis) => redis.exists(key))) === 1))
        return live;
      const { version, pack: packed } = await this.read(subject);
      if (packed) {
        let bytes = 0;
        return packed[name]
          .slice(from, from + limit)
          .filter(({ length }) => (bytes += length) - length < maxBytes);
      }
      if (version === knownVersion) return live;
      knownVersion = version;
    }
  }

  /** Subjects that came to rest by `time`, and are not packed. */
  due(keys: PartitionKeys, time: number, limit: number): Promise<string[]> {
    return this.#db.use((redis) => redis.zrangebyscore(keys.resting(), '-inf', time, 'LIMIT', 0, limit));
  }

  /** Has a subject count as resting from `time`, so that it is tried again later. */
  async postpone(subject: string, time: number): Promise<void> {
    const resting = this.#db.partitionFor(subject).resting();
    await this.#db.use((redis) => redis.zadd(resting, 'XX', time, subject));
  }

  async #gather(
    keys: PartitionKeys,
    { subject, head }: StoredSubject,
    maxBytes: number,
  ): Promise<Pack | undefined> {
    const db = this.#db;
    let room = maxBytes;
    const take = async (key: string): Promise<string[]> => {
      const entries = await readList(db, key, { maxBytes: room });
      room -= sizeOf(entries);
      return entries;
    };
    const [events, log] = [await take(keys.events(subject)), await take(keys.log(subject))];
    const parts: Pack['parts'] = [];
    for (const { info } of head?.task?.artifacts ?? [])
      parts.push([info.artifactId, await take(keys.parts(subject, info.artifactId))]);
    if (room <= 0) return undefined;
    const [seen, history] = await db.use((redis) =>
      Promise.all([redis.smembers(keys.seen(subject)), redis.hget(keys.head(subject), 'history')]),
    );
    // Sorted keys share their beginnings, and so compress better.
    return { events, parts, history, log, seen: seen.sort() };
  }

  /**
   * One write swaps the live keys for the pack, unless the subject has changed or a subscriber still needs it.
   * A subject of over `maxBytes` stays as it is.
   */
  async pack(stored: StoredSubject, maxBytes: number): Promise<'done' | 'conflict' | 'owed'> {
    const { subject, version } = stored;
    const keys = this.#db.partitionFor(subject);
    const run = (...value: Buffer[]): Promise<'done' | 'conflict' | 'owed'> =>
      this.#db.script('pack', keys, new Args(subject, version, uniqueId()), ...value);
    const outlook = await run();
    if (outlook !== 'done') return outlook;
    const content = await this.#gather(keys, stored, maxBytes);
    if (!content) return this.leave(stored);
    return run(await compress(pack(content), { params: { [constants.BROTLI_PARAM_QUALITY]: QUALITY } }));
  }

  /** Takes a subject off the list of those to pack. */
  async leave({ subject, version }: StoredSubject): Promise<'done' | 'conflict'> {
    const keys = this.#db.partitionFor(subject);
    const isLeft = await this.#db.write(
      keys,
      [['ZREM', keys.resting(), subject]],
      [[keys.head(subject), 'version', version]],
    );
    return isLeft ? 'done' : 'conflict';
  }

  /** Makes a subject live again, for news that has come late. Its keys are built aside, and then renamed in one write. */
  async unpack(subject: string): Promise<void> {
    const { version, pack: packed } = await this.read(subject);
    if (!packed) return;
    const keys = this.#db.partitionFor(subject);
    const contents: [command: string, key: string, entries: string[]][] = [
      ['RPUSH', keys.events(subject), packed.events],
      ['RPUSH', keys.log(subject), packed.log],
      ['SADD', keys.seen(subject), packed.seen],
      ...packed.parts.map(([id, chunks]): [string, string, string[]] => [
        'RPUSH',
        keys.parts(subject, id),
        chunks,
      ]),
    ];
    const args = new Args(subject, version, uniqueId(), packed.history ?? '');
    const stagedKeys: string[] = [];
    try {
      for (const [command, key, entries] of contents.filter(([, , each]) => each.length > 0)) {
        const staged = keys.staged(uniqueId());
        stagedKeys.push(staged);
        for (const piece of inPieces(entries))
          await this.#db.write(keys, [
            [command, staged, ...piece],
            ['PEXPIRE', staged, STAGING_MS],
          ]);
        args.add(staged, key, command === 'SADD' ? 'SCARD' : 'LLEN', entries.length);
      }
      await this.#db.script('unpack', keys, args);
    } catch (error) {
      // If Redis is full, what was staged would keep it so.
      await this.#db.write(
        keys,
        stagedKeys.map((staged) => ['UNLINK', staged]),
      );
      throw error;
    }
  }
}
