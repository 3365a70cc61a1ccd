import type { Database } from '../connection/database.js';
import { hasChannels } from '../connection/permissions.js';

export interface MemoryUse {
  usedBytes: number;
  /** Absent when Redis has no `maxmemory`. */
  maxBytes?: number;
}

const RISKS = {
  noInfo:
    'Redis does not allow INFO, so the inbox cannot keep it from filling up, nor check its eviction policy and append-only file. Allow it with +info.',
  noChannels:
    'The Redis user has no channels, so events can take a second longer. Allow them with &<INBOX_KEY_PREFIX>:*.',
  noMemoryUse:
    'Redis does not tell its used_memory and maxmemory, so the inbox cannot keep it from filling up. Watch its memory yourself.',
  evicts: (policy: string) =>
    `Redis has the eviction policy ${policy} and may drop tasks when full. Set maxmemory-policy noeviction.`,
  noAppendOnlyFile:
    'Redis has no append-only file, so a restart loses acknowledged pushes. Set appendonly yes.',
};

/** What the Redis servers say of themselves. */
export class Server {
  constructor(private readonly db: Database) {}

  /** Of each primary. */
  async memory(): Promise<MemoryUse[]> {
    const nodes = await this.db.info('memory');
    const configured = nodes.some((node) => !node.maxmemory) ? await this.#configuredMaxmemory() : undefined;
    return nodes.map((node) => ({
      usedBytes: Number(node.used_memory ?? 0),
      maxBytes: Number(node.maxmemory ?? configured) || undefined,
    }));
  }

  /** Some hosts leave `maxmemory` out of `INFO`. Undefined if they do not allow `CONFIG` either. */
  async #configuredMaxmemory(): Promise<string | undefined> {
    const answer = await this.db.use((redis) => redis.config('GET', 'maxmemory').catch(() => []));
    return (answer as string[])[1];
  }

  /** The ways in which this Redis could lose what it has acknowledged, or keeps the inbox from working well. */
  async risks(): Promise<string[]> {
    const nodes = await this.db.info('default');
    const risks = new Set<string>();
    if (nodes.length === 0) risks.add(RISKS.noInfo);
    if (!(await hasChannels(this.db))) risks.add(RISKS.noChannels);
    for (const node of nodes) {
      if (!node.used_memory || !(node.maxmemory ?? (await this.#configuredMaxmemory())))
        risks.add(RISKS.noMemoryUse);
      const policy = node.maxmemory_policy ?? 'noeviction';
      if (policy !== 'noeviction') risks.add(RISKS.evicts(policy));
      if (node.aof_enabled === '0') risks.add(RISKS.noAppendOnlyFile);
    }
    return [...risks];
  }

  /** Resolves if Redis would take a write. It writes nothing, since the key never exists. */
  async pingWrite(): Promise<void> {
    const slots = [this.db.registry, ...this.db.partitions];
    await this.db.use((redis) => Promise.all(slots.map(({ base }) => redis.set(`${base}-`, '', 'XX'))));
  }
}
