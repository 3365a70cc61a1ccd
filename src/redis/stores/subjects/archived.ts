// Every object is listed in its partition's `objects` before it is written, with the time when it may be deleted:
// never while a task refers to it. So no crash leaves an object that nobody knows of.
import { randomBytes } from 'node:crypto';
import { ARCHIVE_TIMEOUT_MS, type Archive } from '../../../support/archive.js';
import { uniqueId } from '../../../support/ids.js';
import type { Arrival } from '../../../tasks/arrival.js';
import type { Database } from '../../connection/database.js';
import type { PartitionKeys } from '../../connection/keys.js';
import { Args } from '../../connection/scripts.js';
import { total } from '../indexes.js';
import { leaseDue } from '../schedule/schedule.js';
import type { StoredSubject } from './read.js';

/** How long an object has from being listed until its task must refer to it. */
const UPLOAD_MS = 2 * ARCHIVE_TIMEOUT_MS;

/** A recalled object stays this long, since a failover can undo the last writes and so need it again. */
const RECALLED_MS = 5000;

const archiveChannel = (db: Database): string => `${db.registry.base}archive`;

/** Moves packs between Redis and the archive. */
export class ArchivedPacks {
  readonly #db: Database;
  readonly #archive: Archive;

  constructor(db: Database, archive: Archive) {
    this.#db = db;
    this.#archive = archive;
  }

  /** Packed subjects, each for one worker at a time. */
  takePacked(keys: PartitionKeys, limit: number): Promise<string[]> {
    return leaseDue(this.#db, keys, keys.packed(), limit);
  }

  /** Does nothing if the subject changes meanwhile. */
  async store({ subject, version }: StoredSubject, pack: Buffer): Promise<void> {
    const db = this.#db;
    const keys = db.partitionFor(subject);
    const id = randomBytes(12).toString('hex');
    // The epoch keeps another Redis's objects apart from ours. The rest keeps folders small.
    const name = `${db.epoch}/${db.partitions.indexOf(keys)}/${id.slice(0, 2)}/${id.slice(2)}`;
    const dueAt = db.now() + UPLOAD_MS;
    // Removing comes first, which lets this run on a Redis that is full.
    await db.write(keys, [
      ['ZREM', keys.objects(), name],
      ['ZADD', keys.objects(), dueAt, name],
    ]);
    const { checksum } = await this.#archive.put(name, pack);
    await db.script('archive', keys, new Args(subject, version, uniqueId(), name, checksum, dueAt));
  }

  /** Keeps arrivals for an archived subject until it is back. False if it has changed since it was read. */
  park({ subject, version }: StoredSubject, arrivals: Arrival[]): Promise<boolean> {
    const keys = this.#db.partitionFor(subject);
    const commands = [
      ['HSET', keys.head(subject), 'parked', 1],
      ...arrivals.map((arrival) => ['RPUSH', keys.parked(subject), JSON.stringify(arrival)]),
      ['ZADD', keys.recalls(), 'NX', 0, subject],
      ['PUBLISH', archiveChannel(this.#db), ''],
    ];
    return this.#db.write(keys, commands, [[keys.head(subject), 'version', version]]);
  }

  /** Oldest first. The subject's next commit drops them. */
  async parked(subject: string): Promise<Arrival[]> {
    const list = this.#db.partitionFor(subject).parked(subject);
    return (await this.#db.use((redis) => redis.lrange(list, 0, -1))).map(
      (json) => JSON.parse(json) as Arrival,
    );
  }

  /** How many subjects have parked arrivals. */
  countParked(): Promise<number> {
    return total(
      this.#db,
      this.#db.partitions.map((keys) => keys.recalls()),
    );
  }

  /** Calls `listener` when a subject is to be recalled. */
  onParked(listener: () => void): () => void {
    return this.#db.signals.on(archiveChannel(this.#db), listener);
  }

  takeRecalls(keys: PartitionKeys, limit: number): Promise<string[]> {
    return leaseDue(this.#db, keys, keys.recalls(), limit);
  }

  async recall({ subject, version }: StoredSubject, pack: Buffer): Promise<void> {
    await this.#db.script(
      'recall',
      this.#db.partitionFor(subject),
      new Args(subject, version, uniqueId(), this.#db.now() + RECALLED_MS),
      pack,
    );
  }

  /** Deletes some of the objects that no task refers to, and resolves to how many. */
  async deleteDue(keys: PartitionKeys, limit: number): Promise<number> {
    const names = await leaseDue(this.#db, keys, keys.objects(), limit);
    await Promise.all(names.map((name) => this.delete(keys, name)));
    return names.length;
  }

  async objectOf(subject: string): Promise<string | undefined> {
    const head = this.#db.partitionFor(subject).head(subject);
    return (await this.#db.use((redis) => redis.hget(head, 'object'))) ?? undefined;
  }

  /** Only for an object that no task refers to. */
  async delete(keys: PartitionKeys, name: string): Promise<void> {
    await this.#archive.delete(name);
    await this.#db.use((redis) => redis.zrem(keys.objects(), name));
  }

  /** Makes the objects due that were written by `time` and that Redis has forgotten, as it does in a restore. */
  async findForgotten(time: number, signal: AbortSignal): Promise<void> {
    for (const [index, keys] of this.#db.partitions.entries()) {
      for await (const { name, writtenAt } of this.#archive.list(`${this.#db.epoch}/${index}`)) {
        if (signal.aborted) return;
        if (writtenAt <= time) await this.#db.use((redis) => redis.zadd(keys.objects(), 'NX', 0, name));
      }
    }
  }
}
