import type { LoopHealth } from '../../scheduling/runner.js';
import { TIMINGS } from '../../scheduling/timings.js';
import { isoTime } from '../../support/text.js';
import type { Database } from '../connection/database.js';
import { FORMAT } from '../connection/format.js';
import type { Interest } from './deliveries/filters.js';

export interface StoredProcess {
  id: string;
  /** `ingest`, `api`, `worker`, or `subscriber:<name>`. */
  roles: string[];
  /** What its handlers want, by role. */
  interests?: (Interest & { role: string })[];
  loops?: LoopHealth[];
  startedAt: string;
  seenAt: string;
}

/** What the processes of one inbox know of each other. */
export class Processes {
  constructor(private readonly db: Database) {}

  /** Resolves to whether Redis knew the process. */
  async beat(process: Omit<StoredProcess, 'seenAt'>): Promise<boolean> {
    const stored = JSON.stringify({ ...process, seenAt: isoTime(this.db.now()), format: FORMAT });
    return (await this.db.use((redis) => redis.hset(this.db.registry.processes(), process.id, stored))) === 0;
  }

  async leave(...ids: string[]): Promise<void> {
    await this.db.use((redis) => redis.hdel(this.db.registry.processes(), ...ids));
  }

  /** Entries of processes that were killed are removed here. */
  async running(): Promise<StoredProcess[]> {
    const stored = await this.db.use((redis) => redis.hvals(this.db.registry.processes()));
    const all = stored.map((json) => JSON.parse(json) as StoredProcess);
    const dead = all.filter(({ seenAt }) => this.db.now() - Date.parse(seenAt) > TIMINGS.process.goneMs);
    if (dead.length > 0) await this.leave(...dead.map(({ id }) => id));
    return all.filter((process) => !dead.includes(process));
  }

  async interests(): Promise<NonNullable<StoredProcess['interests']>> {
    return (await this.running()).flatMap(({ interests = [] }) => interests);
  }

  async isPlayed(role: string): Promise<boolean> {
    return (await this.running()).some(({ roles }) => roles.includes(role));
  }
}
