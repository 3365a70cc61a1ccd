import { isoTime } from '../../../support/text.js';
import { SOURCES, VERDICTS, type AgentStats, type Source, type Verdict } from '../../../tasks/records.js';
import type { Database } from '../../connection/database.js';
import type { Place } from '../subjects/read.js';

/** The same as MINUTES_KEPT in `tally.lua`. */
const MINUTES_KEPT = 60;

function countEach<Name extends string>(
  names: readonly Name[],
  count: (name: Name) => number,
): Record<Name, number> {
  return Object.fromEntries(names.map((name) => [name, count(name)])) as Record<Name, number>;
}

const sum = (hashes: Record<string, string>[], field: string): number =>
  hashes.reduce((count, hash) => count + Number(hash[field] ?? 0), 0);

const pushField = (agent: string, verdict: Verdict): string => `${agent} push ${verdict}`;
const endingField = (agent: string, source: Source): string => `${agent} ending ${source}`;
const lastField = (agent: string): string => `${agent} last`;

/** Reads the counts that apply and ingest keep, by agent and by minute. */
export class Counters {
  constructor(private readonly db: Database) {}

  #readAll(kind: 'counters' | 'activity'): Promise<Record<string, string>[]> {
    const slots = [this.db.registry, ...this.db.partitions];
    return this.db.use((redis) => Promise.all(slots.map((keys) => redis.hgetall(keys[kind]()))));
  }

  /** Reads once, for any number of agents. */
  async byAgent(): Promise<(agent: string) => AgentStats> {
    const hashes = await this.#readAll('counters');
    return (agent) => {
      const lastPushAt = Math.max(...hashes.slice(1).map((hash) => Number(hash[lastField(agent)] ?? 0)));
      return {
        ...(lastPushAt > 0 && { lastPushAt: isoTime(lastPushAt) }),
        pushes: countEach(VERDICTS, (verdict) => sum(hashes, pushField(agent, verdict))),
        endings: countEach(['push', 'response', 'poll', 'stream'], (source) =>
          sum(hashes, endingField(agent, source)),
        ),
      };
    };
  }

  /** The size of the tasks in each place. That of live ones is an estimate. */
  async bytes(): Promise<Record<Place, number>> {
    const hashes = await this.#readAll('counters');
    return countEach(['live', 'packed', 'archived'], (place) => sum(hashes, `bytes ${place}`));
  }

  /** The last hour, oldest first. */
  async byMinute(): Promise<{ at: string; pushes: AgentStats['pushes'] }[]> {
    const hashes = await this.#readAll('activity');
    const first = Math.floor(this.db.now() / 60_000) - MINUTES_KEPT + 1;
    return Array.from({ length: MINUTES_KEPT }, (_, index) => ({
      at: isoTime((first + index) * 60_000),
      pushes: countEach(VERDICTS, (verdict) => sum(hashes, `${first + index} ${verdict}`)),
    }));
  }

  async forget(agent: string): Promise<void> {
    const fields = [
      lastField(agent),
      ...VERDICTS.map((verdict) => pushField(agent, verdict)),
      ...SOURCES.map((source) => endingField(agent, source)),
    ];
    for (const keys of [this.db.registry, ...this.db.partitions]) {
      await this.db.use((redis) => redis.hdel(keys.counters(), ...fields));
    }
  }
}
