import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import { Cluster, Redis, type RedisOptions } from 'ioredis';
import type { Settings } from '../config/settings.js';
import { InboxError } from '../errors.js';
import type { RedisAddress } from './address.js';

export type Client = Redis | Cluster;

/** `prompt` fails a command while Redis is away. `patient` holds it until Redis is back, as BullMQ's workers need. */
export type Manner = 'prompt' | 'patient';

const COMMAND_TIMEOUT_MS = 8000;

const retryDelay = (attempt: number): number => Math.min(attempt * 50, 500);

function tlsOptions(address: RedisAddress, caFile: string | undefined): ConnectionOptions | undefined {
  if (!address.tls) return undefined;
  const host = address.topology === 'single' ? address.nodes[0]?.host : undefined;
  try {
    return { ca: caFile && readFileSync(caFile), servername: host && !isIP(host) ? host : undefined };
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new InboxError(
      'invalid_setting',
      `REDIS_CA_FILE must be a readable PEM file; ${caFile} gave ${code}`,
    );
  }
}

export function connect(address: RedisAddress, settings: Settings, manner: Manner): Client {
  const prompt = manner === 'prompt';
  const tls = tlsOptions(address, settings.redisCaFile);
  const options = {
    username: address.username,
    password: address.password,
    tls,
    protocol: 2,
    connectTimeout: 3000,
    disconnectTimeout: 100,
    maxRetriesPerRequest: prompt ? 0 : null,
    autoResendUnfulfilledCommands: !prompt,
    commandTimeout: prompt ? COMMAND_TIMEOUT_MS : undefined,
    // A host that vanished closes no socket; without this, the connection would stay dead for minutes.
    socketTimeout: prompt ? COMMAND_TIMEOUT_MS : undefined,
    // After a failover, the old primary still answers but takes no writes.
    reconnectOnError: (error) => error.message.includes('READONLY'),
  } satisfies RedisOptions;

  if (address.topology === 'cluster') {
    return new Cluster(address.nodes, {
      redisOptions: options,
      enableOfflineQueue: !prompt,
      clusterRetryStrategy: retryDelay,
      // Keeps host names as they are, so that TLS can check them.
      dnsLookup: (host, callback) => callback(null, host),
    });
  }
  const common = { ...options, db: address.db, enableOfflineQueue: !prompt, retryStrategy: retryDelay };
  if (address.topology === 'single')
    return new Redis({ ...common, ...address.nodes[0], path: address.socket });
  return new Redis({
    ...common,
    sentinels: address.nodes,
    name: address.masterName,
    sentinelPassword: settings.redisSentinelPassword,
    sentinelRetryStrategy: retryDelay,
    sentinelTLS: tls,
    enableTLSForSentinelMode: address.tls,
    failoverDetector: true,
  });
}
