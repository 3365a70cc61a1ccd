import { Redis } from 'ioredis';
import { defer } from '../../test/support/cleanup.js';
import { failingSentinels } from '../../test/support/failovers.js';
import { startRedis } from '../../test/support/redis.js';

export interface RedisPlan {
  appendfsync: string;
  hasSentinels?: boolean;
}

/** `signal`, `kill` and `start` act on the primary of the moment, and `client` follows it. */
export interface FleetRedis {
  url: string;
  client: Redis;
  signal(name: NodeJS.Signals): void;
  kill(): Promise<unknown>;
  start(): Promise<void>;
  /** Only with sentinels. */
  fail?(how: 'planned' | 'unplanned'): Promise<void>;
  mend?(): Promise<void>;
  logs?(): string[];
}

/** One server, or a primary with a replica and three sentinels. These wait out a kill or a freeze of the primary. */
export async function startFleetRedis({ appendfsync, hasSentinels }: RedisPlan): Promise<FleetRedis> {
  if (!hasSentinels) return startRedis('--appendfsync', appendfsync);
  const { url, name, sentinels, servers, primary, fail, mend } = await failingSentinels({
    config: [`appendfsync ${appendfsync}`],
  });
  const client = new Redis({
    name,
    sentinels: sentinels.map(({ port }) => ({ host: '127.0.0.1', port })),
    failoverDetector: true,
    retryStrategy: () => 20,
    maxRetriesPerRequest: null,
    maxLoadingRetryTime: 20,
  }).on('error', () => {});
  defer(() => client.disconnect());
  return {
    url,
    client,
    signal: (signal) => primary().signal(signal),
    kill: () => primary().kill(),
    start: () => primary().start(),
    fail,
    mend,
    logs: () => [...servers, ...sentinels].map(({ log }) => log()),
  };
}
