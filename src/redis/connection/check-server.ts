import { setMaxListeners } from 'node:events';
import type { Redis } from 'ioredis';
import type { Settings } from '../../config/settings.js';
import { InboxError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';
import type { RedisAddress } from '../../config/redis-url.js';
import { connectOnce } from './connect.js';
import { lacksCommand } from './faults.js';
import { hostNames } from './tls.js';

const WRONG_CREDENTIALS = /WRONGPASS|NOAUTH|invalid password/;
const UNTRUSTED = /SELF_SIGNED|UNABLE_TO_(GET_ISSUER|VERIFY_LEAF)|CERT_SIGNATURE_FAILURE/;

const SERVERS = {
  single: 'a single server, so it must start with redis:// or rediss://',
  cluster: 'a node of a cluster, so it must start with redis+cluster:// or rediss+cluster://',
  sentinel: 'a sentinel, so it must start with redis+sentinel:// or rediss+sentinel://',
};

const wrongSetting = (message: string): InboxError => new InboxError('invalid_setting', message);

/** An `InboxError` if waiting cannot help. */
function explained(error: unknown, { topology, tls }: RedisAddress): unknown {
  if (error instanceof InboxError) return error;
  const { code = '' } = error as NodeJS.ErrnoException;
  const cause = messageOf(error);
  if (WRONG_CREDENTIALS.test(cause)) {
    return wrongSetting(
      topology === 'sentinel'
        ? `REDIS_SENTINEL_PASSWORD must be the password that the sentinels expect: ${cause}`
        : `REDIS_URL must hold the credentials that Redis expects: ${cause}`,
    );
  }
  if (UNTRUSTED.test(code))
    return wrongSetting(`REDIS_CA_FILE must hold the authority that signed Redis's certificate: ${cause}`);
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID')
    return wrongSetting(`REDIS_URL must name a host that Redis's certificate is for: ${cause}`);
  if (/DB index|SELECT is not allowed/.test(cause))
    return wrongSetting(`REDIS_URL must name a database that Redis has: ${cause}`);
  // These errors are only hints of a wrong setting, since an outage can look the same.
  if (!tls && /ECONNRESET|EPIPE|Connection is closed/.test(cause))
    return new Error(`${cause} (if it expects TLS, REDIS_URL must start with rediss)`);
  if (tls && /ETIMEDOUT|wrong version number/.test(cause))
    return new Error(`${cause} (if it has no TLS, REDIS_URL must start with redis, not rediss)`);
  return error;
}

function topologyIn(info: string): RedisAddress['topology'] | undefined {
  if (info.includes('_mode:sentinel')) return 'sentinel';
  if (info.includes('cluster_enabled:1')) return 'cluster';
  return info.includes('cluster_enabled:0') ? 'single' : undefined;
}

async function checkKind(redis: Redis, expected: RedisAddress['topology']): Promise<void> {
  const info = await redis.info().catch((error: unknown) => {
    if (lacksCommand(error)) return '';
    throw error;
  });
  const [, major, minor] = /redis_version:(\d+)\.(\d+)/.exec(info) ?? [];
  if (Number(major) * 100 + Number(minor) < 602)
    throw wrongSetting(`REDIS_URL must lead to Redis 6.2 or later; this is ${major}.${minor}`);

  const found = topologyIn(info) ?? expected;
  if (found !== expected) throw wrongSetting(`REDIS_URL leads to ${SERVERS[found]}`);
}

async function primaryOf(sentinel: Redis, address: RedisAddress): Promise<RedisAddress> {
  const name = address.masterName as string;
  const answer = (await sentinel.call('SENTINEL', 'GET-MASTER-ADDR-BY-NAME', name)) as
    [string, string] | null;
  if (!answer) throw wrongSetting('REDIS_URL must end in the name of a master that the sentinels watch');
  return { ...address, topology: 'single', nodes: [{ host: answer[0], port: Number(answer[1]) }] };
}

async function checkNode(
  address: RedisAddress,
  settings: Settings,
  names: string[],
  signal: AbortSignal,
): Promise<void> {
  const redis = connectOnce(address, settings, names);
  const hangUp = (): void => redis.disconnect();
  signal.addEventListener('abort', hangUp);
  // A command that fails says only that the connection closed.
  let cause: unknown;
  redis.on('error', (error) => (cause ??= error));
  let primary: RedisAddress | undefined;
  try {
    await checkKind(redis, address.topology);
    if (address.topology === 'sentinel') primary = await primaryOf(redis, address);
    else if (address.db) await redis.select(address.db);
  } catch (error) {
    throw explained(cause ?? error, address);
  } finally {
    signal.removeEventListener('abort', hangUp);
    hangUp();
  }
  if (primary && !signal.aborted) await checkNode(primary, settings, names, signal);
}

/**
 * Resolves if any node of the address is what the settings say. Otherwise throws `invalid_setting` or, if
 * Redis may only be away, the cause. The clients for Cluster and Sentinel hide both, so this asks each node itself.
 */
export async function checkServer(
  address: RedisAddress,
  settings: Settings,
  signal: AbortSignal,
): Promise<void> {
  const each = address.socket ? [address] : address.nodes.map((node) => ({ ...address, nodes: [node] }));
  const done = new AbortController();
  const abort = (): void => done.abort();
  setMaxListeners(0, done.signal);
  signal.addEventListener('abort', abort);
  try {
    await Promise.any(each.map((node) => checkNode(node, settings, hostNames(address), done.signal)));
  } catch (error) {
    const { errors } = error as AggregateError;
    throw errors.find((cause) => cause instanceof InboxError) ?? errors[0];
  } finally {
    signal.removeEventListener('abort', abort);
    abort();
  }
}
