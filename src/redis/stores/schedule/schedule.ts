import { TIMINGS } from '../../../scheduling/timings.js';
import { groupBy } from '../../../support/objects.js';
import { FETCH_TIERS, type FetchTier } from '../../../tasks/head.js';
import type { Database } from '../../connection/database.js';
import { fetchList, type PartitionKeys } from '../../connection/keys.js';
import type { StoredSubject } from '../subjects/read.js';
import type { DueSet, DueSets } from './due-sets.js';

/** One partition's share of one tier of an agent's fetches. */
export interface FetchList {
  keys: PartitionKeys;
  agent: string;
  tier: FetchTier;
  /** When its earliest fetch is due. */
  at: number;
}

/** Which fetches to bring forward. */
export interface Sweep {
  /** Default: every agent's. */
  agent?: string;
  /** Default: the routine ones. */
  tiers?: FetchTier[];
}

/** When tasks are fetched. Each agent has a list for each tier, and `due-agents` has each list's earliest time. */
export class Schedule {
  constructor(
    private readonly db: Database,
    private readonly dueSets: DueSets,
  ) {}

  async #lists(keys: PartitionKeys, dueBy: number | '+inf'): Promise<FetchList[]> {
    const flat = await this.db.use((redis) =>
      redis.zrangebyscore(keys.dueAgents(), '-inf', dueBy, 'WITHSCORES'),
    );
    return flat.flatMap((name, index) => {
      const [agent = '', tier = 'routine'] = name.split(':');
      return index % 2 === 0 ? [{ keys, agent, tier: tier as FetchTier, at: Number(flat[index + 1]) }] : [];
    });
  }

  /** By agent, the lists that have a fetch due, most urgent first; and when the next of the others is due. */
  async dueFetches(): Promise<{ due: Map<string, FetchList[]>; nextAt: number }> {
    const db = this.db;
    const horizon = db.now() + TIMINGS.runner.pollMs;
    const near = (await Promise.all(db.partitions.map((keys) => this.#lists(keys, horizon)))).flat();
    const now = db.now();
    const lists = near.filter(({ at }) => at <= now);
    const nextAt = near.reduce((soonest, { at }) => (at > now ? Math.min(soonest, at) : soonest), Infinity);
    const rank = ({ tier }: FetchList): number => FETCH_TIERS.indexOf(tier);
    const due = groupBy(
      lists.sort((a, b) => rank(a) - rank(b) || a.at - b.at),
      ({ agent }) => agent,
    );
    return { due, nextAt };
  }

  /** The subjects that have a fetch to come in one of these tiers, due or not. Some may come twice. */
  async *scheduled(keys: PartitionKeys, tiers: FetchTier[]): AsyncGenerator<string[]> {
    for (const { agent, tier } of await this.#lists(keys, '+inf'))
      if (tiers.includes(tier)) yield* this.db.scan('zscan', keys.due(fetchList(agent, tier)));
  }

  async takeFetches(
    { keys, agent, tier }: FetchList,
    limit: number,
  ): Promise<{ set: DueSet; subjects: string[]; until: number }> {
    const name = fetchList(agent, tier);
    const set = { slot: keys, key: keys.due(name) };
    const { taken, until } = await this.dueSets.take(set, limit, [keys.dueAgents(), name]);
    return { set, subjects: taken.map(([subject]) => subject), until };
  }

  /** For a fetch that has been taken, and may not go yet. */
  async postponeFetch({ keys, agent, tier }: FetchList, subject: string, ms: number): Promise<void> {
    const [name, at] = [fetchList(agent, tier), this.db.now() + ms];
    await this.db.write(keys, [
      ['ZADD', keys.due(name), 'XX', at, subject],
      ['ZADD', keys.dueAgents(), 'LT', at, name],
    ]);
  }

  /** Takes a subject off a list, unless it has changed since it was read: that change may have put it there. */
  async dropFetch({ keys, agent, tier }: FetchList, stored: StoredSubject): Promise<void> {
    await this.db.writeIfUnchanged(stored, [['ZREM', keys.due(fetchList(agent, tier)), stored.subject]]);
  }

  /**
   * Makes fetches due now by halving their times. That keeps their order, and a task that has been fetched
   * since the last sweep stays behind those that have not.
   */
  async sweep(keys: PartitionKeys, { agent: only, tiers = ['routine'] }: Sweep): Promise<void> {
    for (const { agent, tier, at } of await this.#lists(keys, '+inf')) {
      if (agent !== (only ?? agent) || !tiers.includes(tier)) continue;
      const name = fetchList(agent, tier);
      await this.db.write(keys, [
        ['ZUNIONSTORE', keys.due(name), 1, keys.due(name), 'WEIGHTS', 0.5],
        ['ZADD', keys.dueAgents(), 'LT', at / 2, name],
        ['PUBLISH', keys.dueAgents(), 0],
      ]);
    }
  }
}
