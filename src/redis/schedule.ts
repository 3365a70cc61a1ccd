import { groupBy } from '../support/objects.js';
import { agentOf } from '../tasks/arrival.js';
import type { Database } from './database.js';
import type { PartitionKeys } from './keys.js';
import { Args } from './scripts.js';
import { fetchChannel } from './subject-writes.js';

/** How long taken work stays hidden from other workers. If the taker dies, it comes due again after this. */
const LEASE_MS = 10_000;

export function leaseDue(
  db: Database,
  keys: { base: string },
  set: string,
  limit: number,
  ...listing: string[]
): Promise<string[]> {
  const now = Date.now();
  return db.script('lease', keys, new Args(set, now, now + LEASE_MS, limit, ...listing));
}

/** The due times that apply's writes leave behind: fetches, timers and retention. */
export class Schedule {
  readonly #db: Database;

  constructor(db: Database) {
    this.#db = db;
  }

  /** The agents with a task to fetch, each with the partitions that hold one, most urgent first. */
  async dueAgents(): Promise<Map<string, PartitionKeys[]>> {
    const now = Date.now();
    const listed = await Promise.all(
      this.#db.partitions.map(async (keys) => {
        const flat = await this.#db.use((redis) =>
          redis.zrangebyscore(keys.dueAgents(), '-inf', now, 'WITHSCORES'),
        );
        return flat.flatMap((agent, index) =>
          index % 2 === 0 ? [{ agent, keys, at: Number(flat[index + 1]) }] : [],
        );
      }),
    );
    const byAgent = groupBy(
      listed.flat().sort((a, b) => a.at - b.at),
      ({ agent }) => agent,
    );
    return new Map([...byAgent].map(([agent, due]) => [agent, due.map(({ keys }) => keys)]));
  }

  takeFetches(keys: PartitionKeys, agent: string, limit: number): Promise<string[]> {
    return leaseDue(this.#db, keys, keys.due(agent), limit, keys.dueAgents(), agent);
  }

  async dropFetch(subject: string): Promise<void> {
    const due = this.#db.partitionFor(subject).due(agentOf(subject));
    await this.#db.use((redis) => redis.zrem(due, subject));
  }

  /** Calls `listener` when a fetch cannot wait for the next look. */
  onUrgentFetch(listener: () => void): () => void {
    return this.#db.signals.on(fetchChannel(this.#db), listener);
  }

  /** Makes every task that is waiting for a fetch due now. */
  async sweep(keys: PartitionKeys, onlyAgent?: string): Promise<void> {
    const agents = await this.#db.use((redis) => redis.zrange(keys.dueAgents(), 0, '-1'));
    for (const agent of agents.filter((name) => name === (onlyAgent ?? name))) {
      await this.#db.write(keys, [
        ['ZUNIONSTORE', keys.due(agent), 1, keys.due(agent), 'WEIGHTS', 0],
        ['ZADD', keys.dueAgents(), 'LT', 0, agent],
        ['PUBLISH', fetchChannel(this.#db), ''],
      ]);
    }
  }

  async takeTimers(limit: number): Promise<string[]> {
    const taken = this.#db.partitions.map((keys) => leaseDue(this.#db, keys, keys.timers(), limit));
    return (await Promise.all(taken)).flat();
  }

  /** Subjects whose retention began by `time`, oldest first, less the first `skip`. */
  retainedSince(keys: PartitionKeys, time: number, skip: number, limit: number): Promise<string[]> {
    return this.#db.use((redis) => redis.zrangebyscore(keys.retained(), '-inf', time, 'LIMIT', skip, limit));
  }
}
