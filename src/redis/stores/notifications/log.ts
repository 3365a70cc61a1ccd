import type { NotificationRecord, Verdict } from '../../../tasks/records.js';
import type { Database } from '../../connection/database.js';
import type { PartitionKeys } from '../../connection/keys.js';
import { Args } from '../../connection/scripts.js';
import { mergeStreams } from '../indexes.js';

export interface Tally {
  agent?: string;
  verdict: Verdict;
  count: number;
  /** Absent when pushes are only counted. */
  entry?: NotificationRecord;
}

/** For each stream, the id of the last entry given out; null before the first. */
export type LogPosition = (string | null)[];

const ENTRIES_PER_READ = 500;

/** What became of recent pushes. Each stream has a fixed length, and none holds content or credentials. */
export class NotificationLog {
  readonly #db: Database;

  constructor(db: Database) {
    this.#db = db;
  }

  /** For pushes that change no subject. Unverified ones have no partition. */
  async record(tallies: Tally[], partition?: PartitionKeys): Promise<void> {
    const args = new Args();
    for (const { agent = '', verdict, count, entry } of tallies) {
      args.list([agent, verdict, count, entry ? JSON.stringify(entry) : '']);
    }
    await this.#db.script('log', partition ?? this.#db.registry, args);
  }

  /** Newest first, each with the position after it. */
  async *recent(from: LogPosition = []): AsyncGenerator<[NotificationRecord, LogPosition]> {
    const streams = [this.#db.registry, ...this.#db.partitions].map((keys) => keys.notifications());
    let position = streams.map((_, index) => from[index] ?? null);
    for (;;) {
      const ranges = await this.#db.use((redis) =>
        Promise.all(
          streams.map((stream, index) => {
            const last = position[index];
            return redis.xrevrange(stream, last ? `(${last}` : '+', '-', 'COUNT', ENTRIES_PER_READ);
          }),
        ),
      );
      // Only this many entries are surely in order: a stream that was read in part may hold newer ones than the rest.
      const entries = mergeStreams(ranges).reverse().slice(0, ENTRIES_PER_READ);
      if (entries.length === 0) return;
      for (const { stream, id, value } of entries) {
        position = position.with(stream, id);
        yield [JSON.parse(value) as NotificationRecord, position];
      }
    }
  }
}
