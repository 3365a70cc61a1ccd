import { setMaxListeners } from 'node:events';
import { reencryptCredentials } from '../agents/credentials.js';
import { givenOrGenerated } from '../config/data-folder.js';
import { faultReporter } from '../config/logger.js';
import type { InboxOptions } from '../config/options.js';
import { localUrl, requireInProduction, type SettingKey, type Settings } from '../config/settings.js';
import { assembleInbox } from '../library/assemble.js';
import type { Inbox } from '../library/inbox.js';
import { findOrFetchRedis } from '../redis/connection/fetch-binary.js';
import { onceRedisAnswers, openRuntime, type Runtime } from '../runtime.js';
import { reencryptSubscribers } from '../subscribers/http-subscribers.js';
import type { Running } from '../support/running.js';
import { createApp, ROLES, type Role } from './app.js';
import type { FileSubscriber } from './handlers-file.js';
import { listen } from './http-server.js';

export interface ServiceOptions extends Pick<InboxOptions, 'logger' | 'verify' | 'authorize'> {
  roles?: readonly Role[];
  subscribers?: FileSubscriber[];
}

export interface Service extends Running {
  runtime: Runtime;
  inbox: Inbox;
  /** Where it listens, as seen from this machine. */
  url: string;
  /** Resolves once Redis is there and the handlers are subscribed. Rejects if that can never be. */
  started: Promise<void>;
}

async function startRoles(runtime: Runtime, inbox: Inbox, options: ServiceOptions): Promise<void> {
  const { roles = ROLES, subscribers = [] } = options;
  const { settings, store, liveness, heartbeat, log } = runtime;
  // Subscribers come first, so that they are owed the events of what was queued before their first start.
  for (const each of subscribers) await inbox.subscribe(each.name, each.handlers, each.options);
  await liveness.opened;
  if (roles.includes('worker')) await inbox.startWorkers();
  if (roles.includes('api')) heartbeat.play('api');

  const announce = async (): Promise<void> => {
    if (roles.includes('ingest')) await store.meta.set('publicUrl', settings.publicUrl as string);
    await heartbeat.beat();
  };
  // The service must start even if these fail, as they do on a full Redis.
  const report = faultReporter(log, "Cannot store this process's address and roles");
  await announce().catch(report);
  liveness.on('reconnect', () => void announce().catch(report));
  liveness.on('data-loss', () => void announce().catch(report));

  if (roles.includes('api') && settings.previousSecret !== undefined) {
    await onceRedisAnswers(runtime, () =>
      Promise.all([reencryptCredentials(runtime), reencryptSubscribers(runtime)]),
    );
    log.info({}, 'Every stored secret is under INBOX_SECRET; INBOX_PREVIOUS_SECRET can go');
  }
}

/** Resolves once it listens, which it does even while Redis is away. */
export async function startService(given: Settings, options: ServiceOptions = {}): Promise<Service> {
  const { roles = ROLES } = options;
  const needed: SettingKey[] = ['redis', 'publicUrl', 'secret'];
  requireInProduction(given, roles.includes('api') ? [...needed, 'apiToken'] : needed);
  const settings = { ...given };
  const apiToken = settings.production ? settings.apiToken : givenOrGenerated(settings, 'apiToken');

  const runtime = await openRuntime(settings, options, findOrFetchRedis);
  const inbox = assembleInbox(runtime);
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  runtime.metrics.addProcessMetrics();

  let isStarted = false;
  const app = createApp(runtime, inbox, {
    roles,
    apiToken,
    isStarted: () => isStarted,
    stopping: stopping.signal,
  });
  const server = await listen(app, settings.host, settings.port).catch(async (error: unknown) => {
    await runtime.close();
    throw error;
  });
  const url = localUrl(settings.host, server.port);
  if (roles.includes('ingest')) settings.publicUrl ??= url;

  const started = startRoles(runtime, inbox, options).then(
    () => void (isStarted = true),
    (error: unknown) => (stopping.signal.aborted ? undefined : Promise.reject(error)),
  );
  return {
    runtime,
    inbox,
    url,
    started,
    stop: async () => {
      stopping.abort();
      await server.stop();
      await runtime.close();
    },
  };
}
