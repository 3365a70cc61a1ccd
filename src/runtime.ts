import { setMaxListeners } from 'node:events';
import pTimeout from 'p-timeout';
import { createLogger } from './config/logger.js';
import type { InboxOptions, Logger } from './config/options.js';
import { parseRedisUrl, type RedisAddress } from './config/redis-url.js';
import { Secrets } from './config/secrets.js';
import { requireInProduction, type Settings } from './config/settings.js';
import { Handovers } from './delivery/handovers.js';
import { DeliveryLock } from './delivery/lock.js';
import { Intake } from './intake/intake.js';
import { Connection } from './redis/connection/connection.js';
import { Database } from './redis/connection/database.js';
import type { RedisBinary } from './redis/connection/embedded-binary.js';
import { startEmbeddedRedis } from './redis/connection/embedded-server.js';
import { Liveness } from './redis/connection/liveness.js';
import { throughOutage } from './redis/connection/outage.js';
import { Heartbeat } from './redis/heartbeat.js';
import { createStore, type Store } from './redis/store.js';
import { Clock } from './scheduling/clock.js';
import { Leases } from './scheduling/leases.js';
import { Runner } from './scheduling/runner.js';
import { TIMINGS } from './scheduling/timings.js';
import { Archive, requireArchiveClient } from './support/archive.js';
import { Outbound } from './support/http/outbound.js';
import { stopAll, type Running } from './support/running.js';
import { Metrics } from './support/metrics.js';

/** What every feature works with. */
export interface Runtime {
  readonly settings: Settings;
  readonly log: Logger;
  readonly store: Store;
  readonly intake: Intake;
  readonly liveness: Liveness;
  readonly runner: Runner;
  readonly leases: Leases;
  readonly deliveryLock: DeliveryLock;
  readonly handovers: Handovers;
  readonly secrets: Secrets;
  readonly metrics: Metrics;
  readonly heartbeat: Heartbeat;
  readonly outbound: Outbound;
  readonly verify: InboxOptions['verify'];
  readonly authorize: InboxOptions['authorize'];
  /** Aborts when `close` begins. */
  readonly closing: AbortSignal;
  /** Background work, which `close` stops while Redis is still connected. */
  readonly running: Set<Running>;
  close(): Promise<void>;
}

/** Resolves even if Redis is away, and then goes on trying; `liveness.opened` says when it is there. */
export async function openRuntime(
  settings: Settings,
  options: Pick<InboxOptions, 'logger' | 'verify' | 'authorize'> = {},
  findRedis?: (log: Logger) => Promise<RedisBinary>,
): Promise<Runtime> {
  requireInProduction(settings, ['redis']);
  requireArchiveClient(settings);
  const log = options.logger ?? createLogger(settings.logLevel);
  const metrics = new Metrics();
  const runner = new Runner(new Clock(), log, metrics);
  const embedded =
    settings.redis === undefined
      ? await startEmbeddedRedis(settings.dataDir, log, runner, findRedis)
      : undefined;
  const outbound = new Outbound(
    settings.proxyUrl === undefined ? undefined : { url: settings.proxyUrl, except: settings.noProxy },
  );
  let connection: Connection | undefined;
  const disconnect = async (): Promise<void> => {
    connection?.close();
    await Promise.all([outbound.close(), embedded?.stop()]);
  };
  let db: Database, liveness: Liveness;
  try {
    const address = parseRedisUrl(settings.redis ?? `unix://${embedded?.socket}`) as RedisAddress;
    db = new Database((connection = new Connection(address, settings, log)), settings, runner, log);
    const migrate = async (): Promise<void> => (await import('./migrations/migrate.js')).migrate(db, log);
    liveness = new Liveness(db, { runner, log, partitions: settings.partitions, migrate });
    await liveness.tried;
  } catch (error) {
    await disconnect();
    throw error;
  }

  const store = createStore(db, new Archive(settings, () => metrics.archiveFailures.inc()));
  const heartbeat = new Heartbeat(store, runner, liveness, log);
  const leases = new Leases(runner, store.dueSets);
  const running = new Set<Running>([heartbeat]);
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  let closed: Promise<void> | undefined;
  const close = async (): Promise<void> => {
    closing.abort();
    const stopped = pTimeout(stopAll([...running]), {
      milliseconds: TIMINGS.process.closeTimeoutMs,
      message: false,
    });
    // Leases are renewed for as long as work is finishing.
    await stopped.finally(() => leases.stop().then(disconnect));
  };
  return {
    settings,
    log,
    store,
    intake: new Intake(store, settings.archiveUrl !== undefined),
    liveness,
    runner,
    leases,
    deliveryLock: new DeliveryLock(),
    handovers: new Handovers(),
    secrets: new Secrets(settings),
    metrics,
    heartbeat,
    outbound,
    verify: options.verify,
    authorize: options.authorize,
    closing: closing.signal,
    running,
    close: () => (closed ??= close()),
  };
}

/** Runs `work` as soon as Redis is there, and again for as long as it fails for want of Redis. */
export async function onceRedisAnswers<T>(
  { liveness, closing }: Runtime,
  work: () => Promise<T>,
): Promise<T> {
  await liveness.opened;
  return throughOutage(work, closing);
}

/** Makes the function that gives each inbox its own instance of a cache. */
export function perInbox<T>(create: (runtime: Runtime) => T): (runtime: Runtime) => T {
  const instances = new WeakMap<Runtime, T>();
  return (runtime) => instances.get(runtime) ?? (instances.set(runtime, create(runtime)).get(runtime) as T);
}
