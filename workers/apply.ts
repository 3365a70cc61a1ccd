import { Batch } from '../src/apply/batch.js';
import { reportUnapplied } from '../src/apply/report.js';
import { applyUnlessErased } from '../src/apply/unless-erased.js';
import { faultReporter } from '../src/config/logger.js';
import type { PartitionKeys } from '../src/redis/connection/keys.js';
import { isPassing } from '../src/redis/connection/outage.js';
import type { Applier } from '../src/redis/queue/queues.js';
import type { Runtime } from '../src/runtime.js';
import type { Running } from '../src/support/loop.js';
import { messageOf } from '../src/support/text.js';
import type { Arrival } from '../src/tasks/arrival.js';
import type { RequestLinks } from '../src/tasks/fold.js';

/** If the batch fails, each arrival is tried alone. Resolves to those that cannot be applied. */
async function applyOrIsolate(
  runtime: Runtime,
  links: RequestLinks,
  keys: PartitionKeys,
  arrivals: Arrival[],
): Promise<Arrival[]> {
  try {
    await new Batch(runtime, links, keys, arrivals).apply();
    return [];
  } catch (error) {
    if (isPassing(error)) throw error;
    if (arrivals.length === 1) {
      const { agent, update } = arrivals[0] ?? {};
      const reason = messageOf(error);
      runtime.log.error(
        { agent, taskId: update?.taskId, contextId: update?.contextId, error: reason },
        'Could not apply a push',
      );
      await reportUnapplied(runtime, keys, arrivals, { verdict: 'error', reason });
      return arrivals;
    }
    const bad: Arrival[] = [];
    for (const arrival of arrivals) bad.push(...(await applyOrIsolate(runtime, links, keys, [arrival])));
    return bad;
  }
}

/** The only writer of task records. */
export function startApplying(runtime: Runtime, links: RequestLinks): Running {
  const { queues, schedule } = runtime.store;
  const applier: Applier = {
    apply: (keys, arrivals) =>
      applyUnlessErased(
        runtime,
        keys,
        arrivals,
        (kept) => applyOrIsolate(runtime, links, keys, kept),
        (arrival) => arrival,
      ),
    sweep: (keys, sweep) => schedule.sweep(keys, sweep),
    hasRoom: (bytes) => runtime.intake.hasRoom(bytes),
  };
  return queues.work(
    applier,
    runtime.closing,
    faultReporter(runtime.log, 'Cannot apply pushes; trying again'),
  );
}
