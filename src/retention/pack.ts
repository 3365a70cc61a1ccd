import type { Runtime } from '../runtime.js';
import type { DueWork } from '../scheduling/due-work.js';
import { TIMINGS } from '../scheduling/timings.js';
import { restingFrom } from '../tasks/head.js';

/** A read holds a whole pack in memory, and a late push must be able to unpack it in the room that intake leaves. */
async function maxPackBytes({ store }: Runtime): Promise<number> {
  const shares = (await store.server.memory()).map(({ maxBytes = Infinity }) => maxBytes / 20);
  return Math.max(Math.min(32 << 20, ...shares), 1 << 20);
}

/** False if it must be tried again later. `isHurried` compresses less, and sooner. */
async function packTask(runtime: Runtime, subject: string, isHurried: boolean): Promise<boolean> {
  const { subjects, packs } = runtime.store;
  const stored = await subjects.read(subject);
  // Its parked arrivals are about to be applied.
  if (stored.parked && stored.place === 'live') return false;
  const isResting = stored.head && stored.place === 'live' && restingFrom(stored.head) !== undefined;
  const packed = isResting ? packs.pack(stored, await maxPackBytes(runtime), isHurried) : packs.leave(stored);
  return (await packed) === 'done';
}

/** Packs the tasks that have been at rest for `packAfterMs`, one at a time so that its memory is bounded. */
export function packing(runtime: Runtime): DueWork {
  const { db } = runtime.store;
  const afterMs = runtime.settings.packAfterMs;
  const { packBehindMs, packRetryMs } = TIMINGS.storage;
  return {
    name: 'pack',
    failure: 'Cannot pack ended tasks; trying again',
    sets: db.partitions.map((slot) => ({ slot, key: slot.resting(), afterMs })),
    concurrency: 1,
    run: async (subject, { lateMs }) =>
      (await packTask(runtime, subject, lateMs > packBehindMs))
        ? undefined
        : db.now() + afterMs + packRetryMs,
  };
}
