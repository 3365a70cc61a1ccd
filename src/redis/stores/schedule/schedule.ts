import { groupBy } from '../../../support/objects.js';
import { REST_MS } from '../../../support/tempo.js';
import { FETCH_TIERS, type FetchTier } from '../../../tasks/head.js';
import type { Database } from '../../connection/database.js';
import { fetchList, type PartitionKeys } from '../../connection/keys.js';
import { Args } from '../../connection/scripts.js';
import type { StoredSubject } from '../subjects/read.js';
import { fetchChannel } from '../subjects/commit.js';

/** How long taken work stays hidden from other workers. If the taker dies, it comes due again after this. */
const LEASE_MS = 10_000;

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

export function leaseDue(
  db: Database,
  keys: { base: string },
  set: string,
  limit: number,
  ...listing: string[]
): Promise<string[]> {
  return db.script('lease', keys, new Args(set, LEASE_MS, limit, ...listing));
}

/** Whether a sorted set has something due. It costs one command, and has the process awake for the set's next time. */
async function hasDue(db: Database, set: string): Promise<boolean> {
  const [, score] = await db.use((redis) => redis.zrange(set, 0, '0', 'WITHSCORES'));
  const inMs = Number(score ?? Infinity) - db.now();
  db.tempo.expect(inMs);
  return inMs <= 0;
}

/** `leaseDue` for a loop that mostly finds nothing. */
export async function leaseIfDue(
  db: Database,
  keys: { base: string },
  set: string,
  limit: number,
): Promise<string[]> {
  return (await hasDue(db, set)) ? leaseDue(db, keys, set, limit) : [];
}

/** The due times that apply's writes leave behind: fetches, timers and retention. */
export class Schedule {
  readonly #db: Database;

  constructor(db: Database) {
    this.#db = db;
  }

  async #lists(keys: PartitionKeys, dueBy: number | '+inf'): Promise<FetchList[]> {
    const flat = await this.#db.use((redis) =>
      redis.zrangebyscore(keys.dueAgents(), '-inf', dueBy, 'WITHSCORES'),
    );
    return flat.flatMap((name, index) => {
      const [agent = '', tier = 'routine'] = name.split(':');
      return index % 2 === 0 ? [{ keys, agent, tier: tier as FetchTier, at: Number(flat[index + 1]) }] : [];
    });
  }

  /** By agent, the lists that have a fetch due, most urgent first; and how soon the next of the others is due. */
  async dueFetches(): Promise<{ due: Map<string, FetchList[]>; nextInMs: number }> {
    const db = this.#db;
    const near = (
      await Promise.all(db.partitions.map((keys) => this.#lists(keys, db.now() + 2 * REST_MS)))
    ).flat();
    const now = db.now();
    for (const { at } of near) db.tempo.expect(at - now);
    const lists = near.filter(({ at }) => at <= now);
    const nextInMs = near.reduce(
      (soonest, { at }) => (at > now ? Math.min(soonest, at - now) : soonest),
      Infinity,
    );
    const rank = ({ tier }: FetchList): number => FETCH_TIERS.indexOf(tier);
    const due = groupBy(
      lists.sort((a, b) => rank(a) - rank(b) || a.at - b.at),
      ({ agent }) => agent,
    );
    return { due, nextInMs };
  }

  /** The subjects that have a fetch to come in one of these tiers, due or not. Some may come twice. */
  async *scheduled(keys: PartitionKeys, tiers: FetchTier[]): AsyncGenerator<string[]> {
    for (const { agent, tier } of await this.#lists(keys, '+inf')) {
      if (!tiers.includes(tier)) continue;
      let cursor = '0';
      do {
        const list = keys.due(fetchList(agent, tier));
        const [next, flat] = await this.#db.use((redis) => redis.zscan(list, cursor, 'COUNT', 200));
        yield flat.filter((_, index) => index % 2 === 0);
        cursor = next;
      } while (cursor !== '0');
    }
  }

  takeFetches({ keys, agent, tier }: FetchList, limit: number): Promise<string[]> {
    const name = fetchList(agent, tier);
    return leaseDue(this.#db, keys, keys.due(name), limit, keys.dueAgents(), name);
  }

  /** For a fetch that has been taken, and may not go yet. */
  async postponeFetch({ keys, agent, tier }: FetchList, subject: string, ms: number): Promise<void> {
    const [name, at] = [fetchList(agent, tier), this.#db.now() + ms];
    await this.#db.write(keys, [
      ['ZADD', keys.due(name), 'XX', at, subject],
      ['ZADD', keys.dueAgents(), 'LT', at, name],
    ]);
  }

  /** Takes a subject off a list, unless it has changed since it was read: that change may have put it there. */
  async dropFetch({ keys, agent, tier }: FetchList, { subject, version }: StoredSubject): Promise<void> {
    const remove = ['ZREM', keys.due(fetchList(agent, tier)), subject];
    await this.#db.write(keys, [remove], [[keys.head(subject), 'version', version]]);
  }

  /** Calls `listener` when a fetch or a stream cannot wait for the next look. */
  onUrgentFetch(listener: () => void): () => void {
    return this.#db.signals.on(fetchChannel(this.#db), listener);
  }

  /**
   * Makes fetches due now by halving their times. That keeps their order, and a task that has had its turn
   * since the last sweep stays behind those that have not.
   */
  async sweep(keys: PartitionKeys, { agent: only, tiers = ['routine'] }: Sweep): Promise<void> {
    for (const { agent, tier, at } of await this.#lists(keys, '+inf')) {
      if (agent !== (only ?? agent) || !tiers.includes(tier)) continue;
      const name = fetchList(agent, tier);
      await this.#db.write(keys, [
        ['ZUNIONSTORE', keys.due(name), 1, keys.due(name), 'WEIGHTS', 0.5],
        ['ZADD', keys.dueAgents(), 'LT', at / 2, name],
        ['PUBLISH', fetchChannel(this.#db), ''],
      ]);
    }
  }

  /** Renews the leases in `held`, by subject, and takes up to `limit` streams that nobody holds. All then end at `endsAt`. */
  async holdStreams(
    keys: PartitionKeys,
    held: [subject: string, until: number][],
    limit: number,
    endsAt: number,
  ): Promise<{ lost: string[]; taken: string[] }> {
    if (held.length === 0 && !(await hasDue(this.#db, keys.streams()))) return { lost: [], taken: [] };
    const args = new Args(endsAt, limit);
    for (const lease of held) args.add(...lease);
    const [lost, taken] = await this.#db.script<[string[], string[]]>('holdStreams', keys, args);
    return { lost, taken };
  }

  async takeTimers(limit: number): Promise<string[]> {
    const taken = this.#db.partitions.map((keys) => leaseIfDue(this.#db, keys, keys.timers(), limit));
    return (await Promise.all(taken)).flat();
  }

  /** Subjects whose retention began by `time`, oldest first, less the first `skip`. */
  retainedSince(keys: PartitionKeys, time: number, skip: number, limit: number): Promise<string[]> {
    return this.#db.use((redis) => redis.zrangebyscore(keys.retained(), '-inf', time, 'LIMIT', skip, limit));
  }
}
