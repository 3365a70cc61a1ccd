import { recallParked } from '../src/apply/recall.js';
import { faultReporter } from '../src/config/logger.js';
import { memoryWarning } from '../src/queries/storage.js';
import { findForgotten, tendArchive } from '../src/retention/archive.js';
import { removeExpired } from '../src/retention/expire.js';
import { packResting } from '../src/retention/pack.js';
import type { Runtime } from '../src/runtime.js';
import { Loop, stopAll, type Running } from '../src/support/loop.js';

const WATCH_MS = 60_000;

export function startRetention(runtime: Runtime): Running {
  const intervalMs = Math.min(Math.max(runtime.settings.retentionMs / 2, 100), 60_000);
  const onError = faultReporter(runtime.log, 'Cannot remove expired tasks; trying again');
  return new Loop(intervalMs, () => removeExpired(runtime, onError), onError);
}

/** Packing and archiving have a loop each, so that a slow archive keeps nothing from being packed. */
export function startPacking(runtime: Runtime): Running {
  const { settings, store, log } = runtime;
  const intervalMs = Math.min(Math.max(settings.packAfterMs / 2, 100), 10_000);
  const onPackError = faultReporter(log, 'Cannot pack ended tasks; trying again');
  const onArchiveError = faultReporter(log, 'Cannot use the archive; tasks stay in Redis meanwhile');
  const warnIfFull = async (): Promise<void> => {
    const warning = await memoryWarning(store);
    if (warning !== undefined) log.warn({}, warning);
  };
  const archiving = new Loop(
    settings.archiveUrl === undefined ? WATCH_MS : intervalMs,
    () => tendArchive(runtime, onArchiveError),
    onArchiveError,
  );
  const recalling = new Loop(intervalMs, () => recallParked(runtime, onArchiveError), onArchiveError);
  const stopListening = store.archived.onParked(recalling.wake);
  const loops = [
    archiving,
    recalling,
    new Loop(intervalMs, () => packResting(runtime, onPackError), onPackError),
    new Loop(Math.min(WATCH_MS, settings.retentionMs), () => findForgotten(runtime), onArchiveError),
    new Loop(WATCH_MS, warnIfFull, faultReporter(log, "Cannot read Redis's memory use")),
  ];
  return {
    stop: () => {
      stopListening();
      return stopAll(loops);
    },
  };
}
