import type { Redis } from 'ioredis';
import { TIMINGS } from '../../scheduling/timings.js';
import type { Database } from '../connection/database.js';
import type { PartitionKeys } from '../connection/keys.js';
import { defineScripts, runScript, type Args } from '../connection/scripts.js';
import type { WaitingJob } from './next-jobs.js';

/** Waits for a job to be added to a queue, and leaves it there. The wait blocks a connection, so it has its own. */
export class JobWatch {
  #open: { redis: Redis; link: object | undefined; unusedTimer: NodeJS.Timeout } | undefined;

  constructor(
    private readonly db: Database,
    private readonly keys: PartitionKeys,
    private readonly waitingKey: string,
  ) {}

  /**
   * The id of the oldest waiting job, and what `peek-jobs.lua` then finds with `peek` as its arguments.
   * Undefined if no job comes in time, or Redis fails: BullMQ then does the waiting.
   */
  async next(ms: number, peek: Args): Promise<{ oldest: string; waiting: WaitingJob[] } | undefined> {
    const { db, keys, waitingKey } = this;
    const waitMs = db.clock.realMs(ms);
    const hung = setTimeout(() => this.close(), waitMs + TIMINGS.redis.briefTimeoutMs);
    try {
      const redis = this.#connection();
      const [oldest, [waiting]] = await Promise.all([
        // Moving the list's last item to the end of the same list changes nothing.
        redis.blmove(waitingKey, waitingKey, 'RIGHT', 'RIGHT', waitMs / 1000),
        // Redis runs this as soon as the wait ends, which saves a round trip.
        runScript<WaitingJob[]>(redis, 'peekJobs', keys, [peek.pack()], db.clock),
      ]);
      return oldest === null ? undefined : { oldest, waiting };
    } catch {
      return undefined;
    } finally {
      clearTimeout(hung);
    }
  }

  #connection(): Redis {
    const { nodes } = this.db.connection;
    const link = nodes.linkOf(this.keys);
    if (this.#open?.link !== link || this.#open?.redis.status === 'end') this.close();
    this.#open ??= {
      redis: defineScripts(nodes.connectBeside(nodes.of(this.keys))),
      link,
      // A firewall may drop a silent connection without a word, and the next wait would hang.
      unusedTimer: setTimeout(() => this.close(), TIMINGS.apply.stayMs).unref(),
    };
    this.#open.unusedTimer.refresh();
    return this.#open.redis;
  }

  /** Ends a wait that is under way. */
  close(): void {
    clearTimeout(this.#open?.unusedTimer);
    this.#open?.redis.disconnect();
    this.#open = undefined;
  }
}
