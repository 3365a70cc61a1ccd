import { faultReporter } from '../src/config/logger.js';
import type { Reader } from '../src/redis/stores/deliveries/deliveries.js';
import type { StoredSubscriber } from '../src/redis/stores/deliveries/subscribers.js';
import type { Runtime } from '../src/runtime.js';
import { CALLBACK_TIMEOUT_MS, postEvent } from '../src/subscribers/callback.js';
import { Deliverer } from '../src/subscribers/deliverer.js';
import { openCallback } from '../src/subscribers/http-subscribers.js';
import type { Recipient } from '../src/subscribers/recipient.js';
import { Loop, stopAll, type Running } from '../src/support/loop.js';

const CONCURRENCY = 50;

function toRecipient(runtime: Runtime, { name, events, retry }: StoredSubscriber): Recipient & Reader {
  return {
    name,
    isEndpoint: true,
    events,
    retry,
    concurrency: CONCURRENCY,
    timeoutMs: CALLBACK_TIMEOUT_MS,
    receive: async (event, context) => {
      const callback = (await runtime.store.subscribers.cached(name))?.callback;
      if (!callback) throw new Error('The subscriber no longer has a callback');
      await postEvent(runtime.outbound, callback.url, openCallback(runtime, name, callback), event, context);
    },
  };
}

/** Keeps one deliverer running for each HTTP subscriber, as they come, change and go. */
export function startCallbacks(runtime: Runtime): Running {
  const { subscribers } = runtime.store;
  const running = new Map<string, { recipient: Recipient & Reader; deliverer: Deliverer }>();

  const follow = async (): Promise<void> => {
    const current = (await subscribers.all()).filter(({ callback }) => callback);
    for (const subscriber of current) {
      const recipient = toRecipient(runtime, subscriber);
      const known = running.get(subscriber.name);
      if (known) Object.assign(known.recipient, recipient);
      else running.set(subscriber.name, { recipient, deliverer: new Deliverer(runtime, recipient) });
    }
    for (const [name, { deliverer }] of running) {
      if (current.some((subscriber) => subscriber.name === name)) continue;
      running.delete(name);
      await deliverer.stop();
    }
  };

  const loop = new Loop(
    2000,
    follow,
    faultReporter(runtime.log, 'Cannot read the subscribers; trying again'),
    runtime.store.db.tempo,
  );
  const stopListening = subscribers.onChange(loop.wake);
  return {
    stop: async () => {
      stopListening();
      await loop.stop();
      await stopAll(Array.from(running.values(), ({ deliverer }) => deliverer));
    },
  };
}
