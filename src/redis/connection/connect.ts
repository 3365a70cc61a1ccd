import { Cluster, Redis, type RedisOptions } from 'ioredis';
import type { Settings } from '../../config/settings.js';
import type { RedisAddress } from '../../config/redis-url.js';
import { backoff } from '../../scheduling/backoff.js';
import { TIMINGS } from '../../scheduling/timings.js';
import { tlsOptions } from './tls.js';

export type Client = Redis | Cluster;

/** `prompt` fails a command while Redis is away. `patient` holds it until Redis is back, as BullMQ's workers need. */
export type Manner = 'prompt' | 'patient';

const BASICS = {
  protocol: 2,
  connectTimeout: TIMINGS.redis.connectTimeoutMs,
  disconnectTimeout: 100,
  // The check needs INFO, which may be turned off. A Redis that is loading refuses commands, like any outage.
  enableReadyCheck: false,
} as const;

const retryDelay = (attempt: number): number => backoff(attempt - 1, TIMINGS.redis.reconnect);

/** A connection to the address's first node alone, be it a sentinel, that is not made again once it fails. */
export function connectOnce(address: RedisAddress, settings: Settings, names: string[]): Redis {
  const { username, password } = address;
  return new Redis({
    ...BASICS,
    ...address.nodes[0],
    ...(address.topology === 'sentinel'
      ? { password: settings.redisSentinelPassword }
      : { username, password }),
    path: address.socket,
    tls: tlsOptions(address, settings.redisCaFile, names),
    commandTimeout: TIMINGS.redis.commandTimeoutMs,
    retryStrategy: null,
  });
}

export function connect(address: RedisAddress, settings: Settings, manner: Manner): Client {
  const prompt = manner === 'prompt';
  const tls = tlsOptions(address, settings.redisCaFile);
  const options = {
    ...BASICS,
    username: address.username,
    password: address.password,
    tls,
    maxRetriesPerRequest: prompt ? 0 : null,
    autoResendUnfulfilledCommands: !prompt,
    commandTimeout: prompt ? TIMINGS.redis.commandTimeoutMs : undefined,
    // A host that vanished closes no socket; without this, the connection would stay dead for minutes.
    socketTimeout: TIMINGS.redis.commandTimeoutMs,
    // After a failover, the old primary still answers but takes no writes.
    reconnectOnError: (error) => error.message.includes('READONLY'),
  } satisfies RedisOptions;

  if (address.topology === 'cluster') {
    return new Cluster(address.nodes, {
      redisOptions: options,
      enableOfflineQueue: !prompt,
      clusterRetryStrategy: retryDelay,
      // The default of one second is too little for a TLS handshake on a busy machine.
      slotsRefreshTimeout: TIMINGS.redis.connectTimeoutMs,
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
    // Without this limit, a sentinel that hangs would keep us from asking the next.
    sentinelCommandTimeout: TIMINGS.redis.connectTimeoutMs,
    sentinelTLS: tls,
    enableTLSForSentinelMode: address.tls,
    failoverDetector: true,
  });
}
