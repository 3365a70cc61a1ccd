import { faultReporter } from '../config/logger.js';
import { onceRedisAnswers, type Runtime } from '../runtime.js';
import { Deliverer } from '../subscribers/deliverer.js';
import { patternsOf, runHandlers } from '../subscribers/handlers.js';
import { registerSubscriber } from '../subscribers/registry.js';
import { withRetryDefaults } from '../subscribers/retry.js';
import { subscribeOptionsSchema } from '../subscribers/schemas.js';
import type { SubscribeOptions, Subscription } from '../subscribers/types.js';
import { InboxError } from '../support/errors.js';
import { nameSchema, validate } from '../support/validate.js';
import type { Handlers, Inbox } from './inbox.js';

/** Waits for Redis if it is away: the name must be registered before this can promise any event. */
export async function subscribe(
  runtime: Runtime,
  inbox: Inbox,
  name: string,
  handlers: Handlers,
  options: SubscribeOptions = {},
): Promise<Subscription> {
  const { store, presence, running } = runtime;
  validate(nameSchema, name, 'subscriber');
  const {
    concurrency = 100,
    timeoutMs = 60_000,
    from,
    agents,
    labels,
    retry,
  } = validate(subscribeOptionsSchema, options);
  const definition = { events: patternsOf(handlers), agents, labels, retry: withRetryDefaults(retry) };
  const register = (since?: number): Promise<unknown> =>
    onceRedisAnswers(runtime, () =>
      registerSubscriber(
        store,
        name,
        () => ({ ...definition, callback: undefined }),
        since === undefined ? { from } : { since },
      ),
    );
  await register();
  if (runtime.closing.aborted) throw new InboxError('closed', 'The inbox is closed');

  const report = faultReporter(runtime.log, 'Cannot register the subscriber again', { subscriber: name });
  const stopWatching = store.db.onDataLoss((since) => void register(since).catch(report));
  const giveUpRole = presence.play(`subscriber:${name}`);
  const deliverer = new Deliverer(runtime, {
    name,
    ...definition,
    concurrency,
    timeoutMs,
    receive: (event, context) => runHandlers(handlers, event, Object.assign(context, { inbox })),
  });

  let stopped: Promise<void> | undefined;
  const stop = (): Promise<void> =>
    (stopped ??= deliverer.stop().finally(() => {
      stopWatching();
      giveUpRole();
      running.delete(subscription);
    }));
  const subscription = { name, stop, [Symbol.asyncDispose]: stop };
  running.add(subscription);
  // So that it does not show as absent. If this fails, the next heartbeat makes up for it.
  await presence.beat().catch(() => undefined);
  return subscription;
}
