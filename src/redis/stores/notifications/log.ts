import type { NotificationRecord, Verdict } from '../../../tasks/records.js';
import type { Database } from '../../connection/database.js';
import type { PartitionKeys } from '../../connection/keys.js';
import { Args } from '../../connection/scripts.js';
import { compareIds, entryIdOf, linesOf, mergeEntries, type Line } from '../journal.js';
import { decodeLogEntry } from '../subjects/task-log.js';

export interface Tally {
  agent?: string;
  verdict: Verdict;
  count: number;
  /** Absent when pushes are only counted. */
  entry?: NotificationRecord;
}

/** For each stream, the id of the last line given out; null before the first. */
export type LogPosition = (string | null)[];

const ENTRIES_PER_READ = 100;

/** A line is a whole record, or a task's subject and the entry of that task's own log. */
function decode(line: string): NotificationRecord {
  if (line.startsWith('{')) return JSON.parse(line) as NotificationRecord;
  const space = line.indexOf(' ');
  return decodeLogEntry(line.slice(0, space), line.slice(space + 1));
}

/** What became of recent pushes. Each stream has a fixed length, and none holds content or credentials. */
export class NotificationLog {
  constructor(private readonly db: Database) {}

  /** For pushes that change no subject. Unverified ones have no partition. */
  async record(tallies: Tally[], partition?: PartitionKeys): Promise<void> {
    const args = new Args();
    for (const { agent = '', verdict, count, entry } of tallies) {
      args.list([agent, verdict, count, entry ? JSON.stringify(entry) : '']);
    }
    await this.db.script('log', partition ?? this.db.registry, args);
  }

  /** Newest first, each with the position after it. */
  async *recent(from: LogPosition = []): AsyncGenerator<[NotificationRecord, LogPosition]> {
    const streams = [this.db.registry, ...this.db.partitions].map((keys) => keys.notifications());
    let position = streams.map((_, index) => from[index] ?? null);
    for (;;) {
      const ranges = await this.db.use((redis) =>
        Promise.all(
          streams.map((stream, index) => {
            const last = position[index];
            return redis.xrevrange(stream, last ? entryIdOf(last) : '+', '-', 'COUNT', ENTRIES_PER_READ);
          }),
        ),
      );

      const entries = mergeEntries(ranges).reverse();

      const isUnread = ({ stream, id }: Line): boolean =>
        !position[stream] || compareIds(id, position[stream]) < 0;
      // Only so many are surely in order: a stream that was read in part may hold newer ones than the rest.
      // It is one less than was read, since each stream's first entry may have been given out already.
      const unread = entries.filter(isUnread).slice(0, ENTRIES_PER_READ - 1);
      if (unread.length === 0) return;
      for (const entry of unread) {
        for (const { stream, id, text } of linesOf(entry).reverse().filter(isUnread)) {
          position = position.with(stream, id);
          yield [decode(text), position];
        }
      }
    }
  }
}
