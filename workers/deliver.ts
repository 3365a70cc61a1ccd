import type { Runtime } from '../src/runtime.js';
import { Callbacks } from '../src/subscribers/callbacks.js';
import { repairSubscribers } from '../src/subscribers/repair.js';
import type { Running } from '../src/support/running.js';

/** Follows the registry of subscribers: it delivers to those with a callback, and keeps the partitions in step. */
export function startSubscribers(runtime: Runtime): Running {
  const { subscribers } = runtime.store;
  const callbacks = new Callbacks(runtime);
  const loop = runtime.runner.start({
    name: 'subscribers',
    failure: 'Cannot read the subscribers; trying again',
    listen: ({ wake }) => [subscribers.onChange(wake)],
    run: async () => {
      await callbacks.follow(await subscribers.all());
      return repairSubscribers(runtime);
    },
  });
  return { stop: () => loop.stop().then(() => callbacks.stop()) };
}
