import { faultReporter } from '../config/logger.js';
import type { Interest } from '../redis/stores/deliveries/filters.js';
import type { StoredSubscriber } from '../redis/stores/deliveries/subscribers.js';
import { onceRedisAnswers, type Runtime } from '../runtime.js';
import type { Running } from '../support/running.js';
import { registerSubscriber } from './registry.js';
import type { SubscribeOptions } from './types.js';

export interface Registration extends Running {
  /** Registers again if Redis has lost the registration, as it does when it is flushed or restored. */
  check: () => void;
}

/** Registers this process's handlers under a name, and keeps them registered until it is stopped. */
export async function register(
  runtime: Runtime,
  name: string,
  definition: Interest & Pick<StoredSubscriber, 'retry'>,
  from: SubscribeOptions['from'],
): Promise<Registration> {
  const { store, liveness, heartbeat, log } = runtime;
  const { events, agents, labels } = definition;
  const giveUpRole = heartbeat.play(`subscriber:${name}`, { events, agents, labels });
  // A Redis that is full takes no heartbeat, and the subscriber must start all the same.
  const beat = (): Promise<unknown> => heartbeat.beat().catch(() => undefined);
  const write = (start: SubscribeOptions['from']): Promise<StoredSubscriber> =>
    onceRedisAnswers(runtime, async () => {
      await beat();
      return registerSubscriber(store, name, () => ({ ...definition, callback: undefined }), start);
    });
  let known = await write(from).catch((error: unknown) => {
    giveUpRole();
    throw error;
  });

  const renew = async (): Promise<void> => {
    const [current, deletedAt] = await Promise.all([
      store.subscribers.get(name),
      store.subscribers.deletedAt(name),
    ]);
    if (!current && deletedAt >= known.createdAt) return;
    if (!current || (current.definedAt ?? 0) < (known.definedAt ?? 0)) {
      known = await write(from === undefined || from === 'now' ? new Date(known.createdAt) : from);
    } else {
      await beat();
      await store.subscribers.enlist(current);
    }
  };
  const report = faultReporter(log, 'Cannot register the subscriber again', { subscriber: name });
  let renewing: Promise<void> | undefined;
  const check = (): void => {
    renewing ??= renew()
      .catch(report)
      .finally(() => (renewing = undefined));
  };
  const unsubscribes = [liveness.on('data-loss', check), liveness.on('reconnect', check)];

  return {
    check,
    async stop() {
      for (const unsubscribe of unsubscribes) unsubscribe();
      giveUpRole();
      await beat();
      // If this fails, a worker tells the partitions that this process's handlers are gone.
      await store.subscribers
        .get(name)
        .then((current) => current && store.subscribers.enlist(current))
        .catch(() => undefined);
    },
  };
}
