import type { Database } from '../../connection/database.js';
import { compareStreamIds, mergeStreams } from '../indexes.js';

/** The id of the last entry read, for each partition. */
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
    compareStreamIds(position[index] as string, from[index] as string) > 0;
  return isLater(partition)
    ? from.map((id, index) => (isLater(index) ? (position[index] as string) : id))
    : undefined;
}

const START = '0-0';
/** The same as FEED_LENGTH in `commit.lua`. */
const FEED_LENGTH = 10_000;
const ENTRIES_PER_READ = 100;

/** The latest events of all subjects, as pointers: it holds no content, so erasing a task need not touch it. */
export class Feed {
  readonly #db: Database;

  constructor(db: Database) {
    this.#db = db;
  }

  async end(): Promise<FeedPosition> {
    const { partitions } = this.#db;
    const last = await this.#db.use((redis) =>
      Promise.all(partitions.map((keys) => redis.xrevrange(keys.feed(), '+', '-', 'COUNT', 1))),
    );
    return last.map((range) => range[0]?.[0] ?? START);
  }

  /** `gap`: entries after `from` may have been trimmed away. */
  async after(from: FeedPosition): Promise<{ entries: FeedEntry[]; gap: boolean; hasMore: boolean }> {
    let gap = false;
    const ranges = await Promise.all(
      this.#db.partitions.map((keys, index) =>
        this.#db.use(async (redis) => {
          const last = from[index] ?? START;
          const range = await redis.xrange(keys.feed(), last, '+', 'COUNT', ENTRIES_PER_READ);
          if (range[0]?.[0] === last) return range.slice(1);
          if (range.length > 0 && (last !== START || (await redis.xlen(keys.feed())) >= FEED_LENGTH))
            gap = true;
          return range;
        }),
      ),
    );
    let position = from;
    const entries = mergeStreams(ranges).map(({ stream, id, value }) => {
      const [subject = '', seq] = value.split('#');
      position = position.with(stream, id);
      return { subject, seq: Number(seq), partition: stream, position };
    });
    return { entries, gap, hasMore: ranges.some(({ length }) => length >= ENTRIES_PER_READ - 1) };
  }
}
