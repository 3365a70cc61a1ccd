import type { Runtime } from '../runtime.js';
import { Deliverer } from '../delivery/deliverer.js';
import { patternsOf, runHandlers } from '../subscribers/handlers.js';
import { register } from '../subscribers/registration.js';
import { withRetryDefaults } from '../delivery/retry.js';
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
  const { running } = runtime;
  validate(nameSchema, name, 'subscriber');
  const valid = validate(subscribeOptionsSchema, options);
  const { concurrency = 100, timeoutMs = 60_000, from, agents, labels, retry } = valid;
  const definition = { events: patternsOf(handlers), agents, labels, retry: withRetryDefaults(retry) };
  const registration = await register(runtime, name, definition, from);
  if (runtime.closing.aborted) throw new InboxError('closed', 'The inbox is closed');

  const deliverer = new Deliverer(runtime, {
    name,
    events: definition.events,
    retry: definition.retry,
    onUnknown: registration.check,
    concurrency,
    timeoutMs,
    receive: (event, context) => runHandlers(handlers, event, Object.assign(context, { inbox })),
  });

  let stopped: Promise<void> | undefined;
  const stop = (): Promise<void> =>
    (stopped ??= deliverer.stop().finally(async () => {
      await registration.stop();
      running.delete(subscription);
    }));
  const subscription = { name, stop, [Symbol.asyncDispose]: stop };
  running.add(subscription);
  return subscription;
}
