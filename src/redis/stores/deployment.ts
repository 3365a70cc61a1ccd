import { isoTime } from '../../support/text.js';
import type { Database } from '../connection/database.js';
import { FORMAT, PROCESS_GONE_MS } from '../connection/format.js';
import { hasChannels } from '../connection/permissions.js';
import type { Interest } from './deliveries/filters.js';

export interface ProcessRecord {
  id: string;
  /** `ingest`, `api`, `worker`, or `subscriber:<name>`. */
  roles: string[];
  startedAt: string;
  seenAt: string;
}

/** What a process's handlers want, under the role `subscriber:<name>`. */
export type RoleInterest = Interest & { role: string };

type StoredProcess = ProcessRecord & { interests?: RoleInterest[] };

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

  async beat(process: Omit<StoredProcess, 'seenAt'>): Promise<void> {
    const stored = JSON.stringify({ ...process, seenAt: isoTime(this.#db.now()), format: FORMAT });
    await this.#db.use((redis) => redis.hset(this.#db.registry.processes(), process.id, stored));
  }

  async leave(...ids: string[]): Promise<void> {
    await this.#db.use((redis) => redis.hdel(this.#db.registry.processes(), ...ids));
  }

  /** Entries of processes that were killed are removed here. */
  async #running(): Promise<StoredProcess[]> {
    const stored = await this.#db.use((redis) => redis.hvals(this.#db.registry.processes()));
    const all = stored.map((json) => JSON.parse(json) as StoredProcess);
    const dead = all.filter(({ seenAt }) => this.#db.now() - Date.parse(seenAt) > PROCESS_GONE_MS);
    if (dead.length > 0) await this.leave(...dead.map(({ id }) => id));
    return all.filter((process) => !dead.includes(process));
  }

  async processes(): Promise<ProcessRecord[]> {
    return (await this.#running()).map(({ id, roles, startedAt, seenAt }) => ({
      id,
      roles,
      startedAt,
      seenAt,
    }));
  }

  /** Of all running processes. */
  async interests(): Promise<RoleInterest[]> {
    return (await this.#running()).flatMap(({ interests = [] }) => interests);
  }

  async isPlayed(role: string): Promise<boolean> {
    return (await this.processes()).some(({ roles }) => roles.includes(role));
  }

  /** Where the running service takes pushes, for processes that have no `PUBLIC_URL` of their own. */
  async publicUrl(): Promise<string | undefined> {
    return (await this.#db.use((redis) => redis.hget(this.#db.registry.meta(), 'publicUrl'))) ?? undefined;
  }

  async storePublicUrl(publicUrl: string): Promise<void> {
    await this.#db.use((redis) => redis.hset(this.#db.registry.meta(), 'publicUrl', publicUrl));
  }

  async isQueueHeld(): Promise<boolean> {
    return (await this.#db.use((redis) => redis.hget(this.#db.registry.meta(), 'queueHeld'))) === 'true';
  }

  async setQueueHeld(held: boolean): Promise<void> {
    await this.#db.use((redis) => redis.hset(this.#db.registry.meta(), 'queueHeld', String(held)));
  }

  /** What became of the events before this time is not on record. 0 if the record is complete. */
  async outcomesSince(): Promise<number> {
    return Number(await this.#db.use((redis) => redis.hget(this.#db.registry.meta(), 'outcomesSince')));
  }

  /** True for one caller in each `ms`. */
  async takeTurn(chore: string, ms: number): Promise<boolean> {
    const [meta, field] = [this.#db.registry.meta(), `${chore}At`];
    const last = await this.#db.use((redis) => redis.hget(meta, field));
    if (this.#db.now() - Number(last) < ms) return false;
    return this.#db.write(this.#db.registry, [['HSET', meta, field, this.#db.now()]], [[meta, field, last]]);
  }

  /** What a worker's last call to the archive ran into. Undefined if it worked. */
  async archiveError(): Promise<string | undefined> {
    return (await this.#db.use((redis) => redis.hget(this.#db.registry.meta(), 'archiveError'))) ?? undefined;
  }

  async setArchiveError(message: string | undefined): Promise<void> {
    const meta = this.#db.registry.meta();
    const commands = [
      ['HDEL', meta, 'archiveError'],
      ...(message === undefined ? [] : [['HSET', meta, 'archiveError', message]]),
    ];
    await this.#db.write(this.#db.registry, commands);
  }

  /** Of each primary. */
  async memory(): Promise<MemoryUse[]> {
    const nodes = await this.#db.info('memory');
    const configured = nodes.some((node) => !node.maxmemory) ? await this.#configuredMaxmemory() : undefined;
    return nodes.map((node) => ({
      usedBytes: Number(node.used_memory ?? 0),
      maxBytes: Number(node.maxmemory ?? configured) || undefined,
    }));
  }

  /** Some hosts leave `maxmemory` out of `INFO`. Undefined if they do not allow `CONFIG` either. */
  async #configuredMaxmemory(): Promise<string | undefined> {
    const answer = await this.#db.use((redis) => redis.config('GET', 'maxmemory').catch(() => []));
    return (answer as string[])[1];
  }

  /** The ways in which this Redis could lose what it has acknowledged, or keeps the inbox from working well. */
  async risks(): Promise<string[]> {
    const risks = new Set<string>();
    const nodes = await this.#db.info('default');
    if (nodes.length === 0) {
      risks.add(
        'Redis does not allow INFO, so the inbox cannot keep it from filling up, nor check its eviction policy and append-only file. Allow it with +info.',
      );
    }
    if (!(await hasChannels(this.#db))) {
      risks.add(
        'The Redis user has no channels, so events can take a second longer. Allow them with &<INBOX_KEY_PREFIX>:*.',
      );
    }
    for (const node of nodes) {
      if (!node.used_memory || !(node.maxmemory ?? (await this.#configuredMaxmemory()))) {
        risks.add(
          'Redis does not tell its used_memory and maxmemory, so the inbox cannot keep it from filling up. Watch its memory yourself.',
        );
      }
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

  /** Resolves if Redis would take a write. It writes nothing, since the key never exists. */
  async pingWrite(): Promise<void> {
    const slots = [this.#db.registry, ...this.#db.partitions];
    await this.#db.use((redis) => Promise.all(slots.map(({ base }) => redis.set(`${base}-`, '', 'XX'))));
  }

  /** An agent's last good JWKS, so that a process which starts while its server is down can verify pushes. */
  async jwks(url: string): Promise<string | undefined> {
    return (await this.#db.use((redis) => redis.get(this.#db.registry.jwks(url)))) ?? undefined;
  }

  async keepJwks(url: string, json: string, ms: number): Promise<void> {
    await this.#db.use((redis) => redis.set(this.#db.registry.jwks(url), json, 'PX', ms));
  }

  ping(): Promise<void> {
    return this.#db.ping();
  }
}
