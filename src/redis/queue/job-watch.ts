import type { Redis } from 'ioredis';
import { TIMINGS } from '../../scheduling/timings.js';
import type { Database } from '../connection/database.js';
import type { PartitionKeys } from '../connection/keys.js';

/** Waits for a job to be added to a queue, and leaves it there. The wait blocks a connection, so it has its own. */
export class JobWatch {
  #open: { redis: Redis; link: object | undefined; unusedTimer: NodeJS.Timeout } | undefined;

  constructor(
    private readonly db: Database,
    private readonly keys: PartitionKeys,
    private readonly waitingKey: string,
  ) {}

  /** The id of the oldest waiting job. Undefined if none comes in time, or Redis fails: BullMQ then does the waiting. */
  async next(ms: number): Promise<string | undefined> {
    const { waitingKey } = this;
    const waitMs = this.db.clock.realMs(ms);
    const hung = setTimeout(() => this.close(), waitMs + TIMINGS.redis.briefTimeoutMs);
    try {
      // Moving the list's last item to the end of the same list changes nothing.
      const id = await this.#connection().blmove(waitingKey, waitingKey, 'RIGHT', 'RIGHT', waitMs / 1000);
      return id ?? undefined;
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
      redis: nodes.connectBeside(nodes.of(this.keys)),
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
