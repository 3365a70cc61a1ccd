import type { Database } from '../../connection/database.js';
import { compareIds, entryIdOf, linesOf, mergeEntries } from '../journal.js';

/** The id of the last line read, for each partition. */
export type FeedPosition = string[];

export interface FeedEntry {
  subject: string;
  seq: number;
  partition: number;
  /** Where a reader stands once it has this entry. */
  position: FeedPosition;
}

/** The position after an entry that another reader has read. Undefined if `from` is past it already. */
export function advance(from: FeedPosition, { partition, position }: FeedEntry): FeedPosition | undefined {
  const isLater = (index: number): boolean =>
    compareIds(position[index] as string, from[index] as string) > 0;
  return isLater(partition)
    ? from.map((id, index) => (isLater(index) ? (position[index] as string) : id))
    : undefined;
}

const START = '0-0';
const ENTRIES_PER_READ = 50;

/** The latest events of all subjects, as pointers: it holds no content, so erasing a task need not touch it. */
export class Feed {
  constructor(private readonly db: Database) {}

  async end(): Promise<FeedPosition> {
    const last = await this.db.inPartitions((redis, keys) =>
      redis.xrevrange(keys.feed(), '+', '-', 'COUNT', 1),
    );
    return last.map((range) => mergeEntries([range]).flatMap(linesOf).at(-1)?.id ?? START);
  }

  /** `gap`: entries after `from` may have been trimmed away. */
  async after(from: FeedPosition): Promise<{ entries: FeedEntry[]; gap: boolean; hasMore: boolean }> {
    let gap = false;
    const ranges = await Promise.all(
      this.db.partitions.map((keys, index) =>
        this.db.use(async (redis) => {
          const last = entryIdOf(from[index] ?? START);
          const range = await redis.xrange(keys.feed(), last, '+', 'COUNT', ENTRIES_PER_READ);
          const isTrimmed = (): Promise<number> => redis.hexists(keys.counters(), 'feed:trimmed');
          if (range[0] && range[0][0] !== last && (last !== START || (await isTrimmed()))) gap = true;
          return range;
        }),
      ),
    );
    let position = from;
    const lines = mergeEntries(ranges)
      .flatMap(linesOf)
      .filter(({ stream, id }) => compareIds(id, from[stream] ?? START) > 0);
    const entries = lines.map(({ stream, id, text }) => {
      const [subject = '', seq] = text.split('#');
      position = position.with(stream, id);
      return { subject, seq: Number(seq), partition: stream, position };
    });
    return { entries, gap, hasMore: ranges.some(({ length }) => length === ENTRIES_PER_READ) };
  }
}
