import type { Database } from './database.js';

export interface ProcessRecord {
  id: string;
  /** `ingest`, `api`, `worker`, or `subscriber:<name>`. */
  roles: string[];
  startedAt: string;
  seenAt: string;
}

export interface MemoryUse {
  usedBytes: number;
  /** Absent when Redis has no `maxmemory`. */
  maxBytes?: number;
}

export const HEARTBEAT_MS = 3000;

/** What the processes of one inbox know of each other and of their Redis. */
export class Deployment {
  readonly #db: Database;

  constructor(db: Database) {
    this.#db = db;
  }

  async beat(process: ProcessRecord): Promise<void> {
    await this.#db.use((redis) =>
      redis.hset(this.#db.registry.processes(), process.id, JSON.stringify(process)),
    );
  }

  async leave(...ids: string[]): Promise<void> {
    await this.#db.use((redis) => redis.hdel(this.#db.registry.processes(), ...ids));
  }

  /** The live ones. Those that died without leaving are dropped here. */
  async processes(): Promise<ProcessRecord[]> {
    const stored = await this.#db.use((redis) => redis.hvals(this.#db.registry.processes()));
    const all = stored.map((json) => JSON.parse(json) as ProcessRecord);
    const dead = all.filter(({ seenAt }) => Date.now() - Date.parse(seenAt) > 4 * HEARTBEAT_MS);
    if (dead.length > 0) await this.leave(...dead.map(({ id }) => id));
    return all.filter((process) => !dead.includes(process));
  }

  /** Where the running service takes pushes, for processes that have no `PUBLIC_URL` of their own. */
  async publicUrl(): Promise<string | undefined> {
    return (await this.#db.use((redis) => redis.hget(this.#db.registry.meta(), 'publicUrl'))) ?? undefined;
  }

  async announce(publicUrl: string): Promise<void> {
    await this.#db.use((redis) => redis.hset(this.#db.registry.meta(), 'publicUrl', publicUrl));
  }

  /** Of each primary. */
  async memory(): Promise<MemoryUse[]> {
    const nodes = await this.#db.info('memory');
    return nodes.map((node) => ({
      usedBytes: Number(node.used_memory ?? 0),
      maxBytes: Number(node.maxmemory) || undefined,
    }));
  }

  /** The ways in which this Redis could lose what it has acknowledged. */
  async risks(): Promise<string[]> {
    const risks = new Set<string>();
    for (const node of await this.#db.info('default')) {
      const policy = node.maxmemory_policy ?? 'noeviction';
      if (policy !== 'noeviction') {
        risks.add(
          `Redis has the eviction policy ${policy} and may drop tasks when full. Set maxmemory-policy noeviction.`,
        );
      }
      if (node.aof_enabled === '0') {
        risks.add(
          'Redis has no append-only file, so a restart loses acknowledged pushes. Set appendonly yes.',
        );
      }
    }
    return [...risks];
  }

  ping(): Promise<void> {
    return this.#db.ping();
  }
}
