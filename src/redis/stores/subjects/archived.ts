// Every object is listed in its partition's `objects` before it is written, with the time when it may be deleted:
// never while a task refers to it. So no crash leaves an object that nobody knows of.
import { randomBytes } from 'node:crypto';
import { TIMINGS } from '../../../scheduling/timings.js';
import type { Archive } from '../../../support/archive.js';
import { uniqueId } from '../../../support/ids.js';
import { sum } from '../../../support/objects.js';
import type { Arrival } from '../../../tasks/arrival.js';
import type { Database } from '../../connection/database.js';
import type { PartitionKeys } from '../../connection/keys.js';
import { Args } from '../../connection/scripts.js';
import { Ownership } from './ownership.js';
import type { StoredSubject } from './read.js';

/** The arrivals that wait for a subject to be unpacked, oldest first. */
export interface Parked {
  arrivals: Arrival[];
  /** Changes whenever more are added. */
  version: string | null;
}

/** Moves packs between Redis and the archive. */
export class ArchivedPacks {
  readonly ownership: Ownership;

  constructor(
    private readonly db: Database,
    private readonly archive: Archive,
  ) {
    this.ownership = new Ownership(db, archive);
  }

  /** Names an object that is about to be written. It is deleted at `dueAt`, unless a task refers to it by then. */
  async listNewObject(keys: PartitionKeys, extraMs = 0): Promise<{ name: string; dueAt: number }> {
    await this.ownership.require();
    const db = this.db;
    const id = randomBytes(12).toString('hex');
    // The epoch keeps another Redis's objects apart from ours. The rest keeps folders small.
    const name = `${db.epoch}/${db.partitions.indexOf(keys)}/${id.slice(0, 2)}/${id.slice(2)}`;
    const dueAt = db.now() + TIMINGS.archive.uploadMs + extraMs;
    await db.writeEvenIfFull(keys, [['ZADD', keys.objects(), dueAt, name]]);
    return { name, dueAt };
  }

  /** Does nothing if the subject changes meanwhile. */
  async store({ subject, version }: StoredSubject, pack: Buffer): Promise<void> {
    const db = this.db;
    const keys = db.partitionFor(subject);
    const { name, dueAt } = await this.listNewObject(keys);
    const { checksum } = await this.archive.put(name, pack);
    await db.script('archive', keys, new Args(subject, version, uniqueId(), name, checksum, dueAt));
  }

  /** Keeps arrivals for a subject until it can be unpacked. False if it has changed since it was read. */
  park(stored: StoredSubject, arrivals: Arrival[]): Promise<boolean> {
    const { subject } = stored;
    const keys = this.db.partitionFor(subject);
    return this.db.writeIfUnchanged(stored, [
      ['HSET', keys.head(subject), 'parked', uniqueId()],
      ...arrivals.map((arrival) => ['RPUSH', keys.parked(subject), JSON.stringify(arrival)]),
      ['ZADD', keys.lateNews(), 'NX', 0, subject],
      ['PUBLISH', keys.lateNews(), 0],
    ]);
  }

  /** The subject's next commit as a live one drops them. */
  async parked(subject: string): Promise<Parked> {
    const keys = this.db.partitionFor(subject);
    // The version is read first, so that it is never newer than the list.
    const version = await this.db.hget(keys.head(subject), 'parked');
    const list = await this.db.use((redis) => redis.lrange(keys.parked(subject), 0, -1));
    return { version, arrivals: list.map((json) => JSON.parse(json) as Arrival) };
  }

  /** Drops parked arrivals that have been applied. False if more have come since they were read. */
  dropParked(subject: string, { version }: Parked): Promise<boolean> {
    const keys = this.db.partitionFor(subject);
    const commands = [
      ['HDEL', keys.head(subject), 'parked'],
      ['UNLINK', keys.parked(subject)],
      ['ZREM', keys.lateNews(), subject],
    ];
    return this.db.write(keys, commands, [[keys.head(subject), 'parked', version]]);
  }

  /** Replaces each parked arrival for which `replace` gives another. The others keep their places. */
  async replaceParked(
    subject: string,
    replace: (arrival: Arrival) => Promise<Arrival | undefined>,
  ): Promise<void> {
    const keys = this.db.partitionFor(subject);
    const list = keys.parked(subject);
    for (const json of await this.db.use((redis) => redis.lrange(list, 0, -1))) {
      const next = await replace(JSON.parse(json) as Arrival);
      if (!next) continue;
      // By value and not by index, since a worker may take some meanwhile.
      await this.db.writeEvenIfFull(keys, [
        ['LINSERT', list, 'BEFORE', json, JSON.stringify(next)],
        ['LREM', list, 1, json],
      ]);
    }
  }

  /** The subjects whose parked arrivals wait for them to be unpacked. */
  async withParked(): Promise<string[]> {
    return (await this.db.inPartitions((redis, keys) => redis.zrange(keys.lateNews(), 0, '-1'))).flat();
  }

  /** How many such subjects there are. */
  async countParked(): Promise<number> {
    return sum(await this.db.inPartitions((redis, keys) => redis.zcard(keys.lateNews())));
  }

  /** Whether a pack is due to be put, or an object to be deleted, now or when a failed try's lease ends. */
  async hasWork(...kinds: ('packed' | 'objects' | 'filesInRedis')[]): Promise<boolean> {
    const db = this.db;
    const soon = db.now() + TIMINGS.runner.leaseMs;
    const sets = db.partitions.flatMap((keys) => kinds.map((kind) => keys[kind]()));
    const counts = await db.use((redis) => Promise.all(sets.map((set) => redis.zcount(set, 0, soon))));
    return counts.some((count) => count > 0);
  }

  /** A subject's present object, if it has one, and then those that it had before. */
  async objectsOf(subject: string): Promise<string[]> {
    const head = this.db.partitionFor(subject).head(subject);
    const fields = await this.db.use((redis) => redis.hmget(head, 'object', 'replaced'));
    return fields.flatMap((names) => names?.split(' ') ?? []);
  }

  /** Only for an object that no task refers to. */
  async delete(keys: PartitionKeys, name: string): Promise<void> {
    await this.ownership.require();
    await this.archive.delete(name);
    await this.db.use((redis) => redis.zrem(keys.objects(), name));
  }

  /** Makes a partition's objects due that were written by `time` and that Redis has forgotten, as it does in a restore. */
  async findForgotten(keys: PartitionKeys, time: number, signal: AbortSignal): Promise<void> {
    const folder = `${this.db.epoch}/${this.db.partitions.indexOf(keys)}`;
    for await (const { name, writtenAt } of this.archive.list(folder)) {
      if (signal.aborted) return;
      if (writtenAt <= time) await this.db.use((redis) => redis.zadd(keys.objects(), 'NX', 0, name));
    }
  }
}
