import { Deliverer } from '../delivery/deliverer.js';
import type { Recipient } from '../delivery/recipient.js';
import type { StoredSubscriber } from '../redis/stores/deliveries/subscribers.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { stopAll, type Running } from '../support/running.js';
import { openCallback } from './http-subscribers.js';
import { postEvent } from './post-event.js';
import { setPaused } from './registry.js';

const CONCURRENCY = 50;

function toRecipient(runtime: Runtime, { name, events, retry }: StoredSubscriber): Recipient {
  const onGone = async (): Promise<void> => {
    await setPaused(runtime, name, true);
    runtime.log.error(
      { subscriber: name },
      'The endpoint answers 410 Gone, so the subscriber is paused until you resume it',
    );
  };
  return {
    name,
    endpoint: { onGone },
    events,
    retry,
    concurrency: CONCURRENCY,
    timeoutMs: TIMINGS.delivery.callbackTimeoutMs,
    receive: async (event, context) => {
      const callback = (await runtime.store.subscribers.cached(name))?.callback;
      if (!callback) throw new Error('The subscriber no longer has a callback');
      await postEvent(runtime.outbound, callback.url, openCallback(runtime, name, callback), event, context);
    },
  };
}

/** A deliverer for each HTTP subscriber. */
export class Callbacks implements Running {
  readonly #running = new Map<string, { recipient: Recipient; deliverer: Deliverer }>();

  constructor(private readonly runtime: Runtime) {}

  /** Starts, changes and stops deliverers to match the registry. */
  async follow(subscribers: StoredSubscriber[]): Promise<void> {
    const current = subscribers.filter(({ callback }) => callback);
    for (const subscriber of current) {
      const recipient = toRecipient(this.runtime, subscriber);
      const known = this.#running.get(subscriber.name);
      if (known) Object.assign(known.recipient, recipient);
      else
        this.#running.set(subscriber.name, { recipient, deliverer: new Deliverer(this.runtime, recipient) });
    }
    for (const [name, { deliverer }] of this.#running) {
      if (current.some((subscriber) => subscriber.name === name)) continue;
      this.#running.delete(name);
      await deliverer.stop();
    }
  }

  stop(): Promise<void> {
    return stopAll(Array.from(this.#running.values(), ({ deliverer }) => deliverer));
  }
}
