import { createLogger } from './config/logger.js';
import type { InboxOptions, Logger } from './config/options.js';
import { parseRedisUrl, type RedisAddress } from './config/redis-url.js';
import { Secrets } from './config/secrets.js';
import { requireInProduction, type Settings } from './config/settings.js';
import { Intake } from './intake/intake.js';
import { Database } from './redis/connection/database.js';
import { startEmbeddedRedis } from './redis/connection/embedded-server.js';
import { throughOutage } from './redis/connection/outage.js';
import { Store } from './redis/store.js';
import { Presence } from './redis/stores/presence.js';
import { Archive } from './support/archive.js';
import { withDeadline } from './support/async.js';
import { Floor } from './support/floor.js';
import { Outbound } from './support/http/outbound.js';
import { stopAll, type Running } from './support/loop.js';
import { Metrics } from './support/metrics.js';

/** What every feature works with. */
export interface Runtime {
  readonly settings: Settings;
  readonly log: Logger;
  readonly store: Store;
  readonly intake: Intake;
  readonly floor: Floor;
  readonly secrets: Secrets;
  readonly metrics: Metrics;
  readonly presence: Presence;
  readonly outbound: Outbound;
  readonly verify: InboxOptions['verify'];
  readonly authorize: InboxOptions['authorize'];
  /** Aborts when `close` begins. */
  readonly closing: AbortSignal;
  /** Background work, which `close` stops while Redis is still connected. */
  readonly running: Set<Running>;
  close(): Promise<void>;
}

/** Longer than the time that handlers get to finish. */
const CLOSE_DEADLINE_MS = 12_000;

/** Resolves even if Redis is away, and then goes on trying; `store.db.opened` says when it is there. */
export async function openRuntime(
  settings: Settings,
  options: Pick<InboxOptions, 'logger' | 'verify' | 'authorize'> = {},
): Promise<Runtime> {
  requireInProduction(settings, ['redis']);
  const log = options.logger ?? createLogger(settings.logLevel);
  const embedded = settings.redis === undefined ? await startEmbeddedRedis(settings.dataDir, log) : undefined;
  const outbound = new Outbound(
    settings.proxyUrl === undefined ? undefined : { url: settings.proxyUrl, except: settings.noProxy },
  );
  let db: Database | undefined;
  const disconnect = async (): Promise<void> => {
    db?.close();
    await Promise.all([outbound.close(), embedded?.stop()]);
  };
  try {
    db = new Database(
      parseRedisUrl(settings.redis ?? `unix://${embedded?.socket}`) as RedisAddress,
      settings,
      log,
      async () => (await import('./migrations/migrate.js')).migrate(db as Database, log),
    );
    await db.tried;
  } catch (error) {
    await disconnect();
    throw error;
  }

  const metrics = new Metrics();
  const store = new Store(
    db,
    new Archive(settings.archiveUrl, settings.aws, () => metrics.archiveFailures.inc()),
  );
  const presence = new Presence(store.deployment);
  const running = new Set<Running>([presence]);
  const closing = new AbortController();
  let closed: Promise<void> | undefined;
  const close = async (): Promise<void> => {
    closing.abort();
    await withDeadline(stopAll([...running]), CLOSE_DEADLINE_MS, () => undefined).finally(disconnect);
  };
  return {
    settings,
    log,
    store,
    intake: new Intake(store),
    floor: new Floor(),
    secrets: new Secrets(settings),
    metrics,
    presence,
    outbound,
    verify: options.verify,
    authorize: options.authorize,
    closing: closing.signal,
    running,
    close: () => (closed ??= close()),
  };
}

/** Runs `work` as soon as Redis is there, and again for as long as it fails for want of Redis. */
export async function onceRedisAnswers<T>({ store, closing }: Runtime, work: () => Promise<T>): Promise<T> {
  await store.db.opened;
  return throughOutage(work, closing);
}

/** Makes the function that gives each inbox its own instance of a cache. */
export function perInbox<T>(create: () => T): (runtime: Runtime) => T {
  const instances = new WeakMap<Runtime, T>();
  return (runtime) => instances.get(runtime) ?? (instances.set(runtime, create()).get(runtime) as T);
}
