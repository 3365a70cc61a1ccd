import { faultReporter } from '../src/config/logger.js';
import type { Runtime } from '../src/runtime.js';
import { catchUp } from '../src/subscribers/catch-up.js';
import { repairSubscribers } from '../src/subscribers/repair.js';
import { stepReplay } from '../src/subscribers/replay.js';
import { sleep } from '../src/support/async.js';
import { Loop, type Running } from '../src/support/loop.js';

/** Signals only make the wait shorter. */
const LOOK_MS = 5000;
/** A replay has this loop look far more often than repairs are needed. */
const REPAIR_MS = 1000;
/** The pause grows from the first of these to the second while no replay can move on. */
const FIRST_PAUSE_MS = 10;
const MAX_PAUSE_MS = 500;

/** Repairs subscribers, starts those that begin in the past, and keeps every replay going. */
export function startReplaying(runtime: Runtime): Running {
  const { store, closing } = runtime;
  const onError = faultReporter(runtime.log, 'Cannot replay events; trying again');
  let pauseMs = FIRST_PAUSE_MS;
  let repairedAt = -Infinity;

  const look = async (): Promise<void> => {
    if (performance.now() - repairedAt >= REPAIR_MS) {
      repairedAt = performance.now();
      await repairSubscribers(runtime).catch(onError);
    }
    const steps: Promise<boolean | void>[] = [];
    for (const subscriber of await store.subscribers.all()) {
      await catchUp(runtime, subscriber, onError);
      for (const keys of store.db.partitions)
        for (const replay of await store.replays.of(keys, subscriber.name))
          steps.push(stepReplay(runtime, keys, subscriber, replay).catch(onError));
    }
    if (steps.length === 0) return;
    const hasMoved = (await Promise.all(steps)).includes(true);
    pauseMs = hasMoved ? FIRST_PAUSE_MS : Math.min(pauseMs * 1.5, MAX_PAUSE_MS);
    if (!hasMoved) await sleep(pauseMs, closing);
    loop.wake();
  };

  const loop: Loop = new Loop(LOOK_MS, look, onError, store.db.tempo);
  const unsubscribes = [store.replays.onStart(loop.wake), store.subscribers.onChange(loop.wake)];
  return {
    stop: () => {
      for (const unsubscribe of unsubscribes) unsubscribe();
      return loop.stop();
    },
  };
}
