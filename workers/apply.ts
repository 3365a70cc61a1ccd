import { Batch } from '../src/apply/batch.js';
import { reportUnapplied } from '../src/apply/report.js';
import { applyUnlessErased } from '../src/apply/unless-erased.js';
import { errorFields, stackOf } from '../src/config/logger.js';
import type { PartitionKeys } from '../src/redis/connection/keys.js';
import { isPassing } from '../src/redis/connection/outage.js';
import type { Applier, Fault } from '../src/redis/queue/job-processor.js';
import type { Runtime } from '../src/runtime.js';
import type { Running } from '../src/support/running.js';
import { messageOf } from '../src/support/text.js';
import type { Arrival } from '../src/tasks/arrival.js';
import type { RequestLinks } from '../src/tasks/fold.js';

async function setAside(runtime: Runtime, keys: PartitionKeys, { arrival, error }: Fault): Promise<void> {
  const { agent, update } = arrival ?? {};
  runtime.log.error(
    {
      agent,
      taskId: update?.taskId,
      contextId: update?.contextId,
      error: messageOf(error),
      stack: stackOf(error),
    },
    'Could not apply a push',
  );
  await reportUnapplied(runtime, keys, [arrival], { verdict: 'error', reason: messageOf(error) }).catch(
    (thrown: unknown) => {
      // The other arrivals of its job must go on even so.
      if (isPassing(thrown)) throw thrown;
      runtime.log.error({ agent, ...errorFields(thrown) }, 'Could not record that a push was set aside');
    },
  );
}

/** If the batch fails, each arrival is tried alone. Resolves to those that cannot be applied. */
async function applyOrIsolate(
  runtime: Runtime,
  links: RequestLinks,
  keys: PartitionKeys,
  arrivals: Arrival[],
): Promise<Fault[]> {
  try {
    await new Batch(runtime, links, keys, arrivals).apply();
    return [];
  } catch (error) {
    if (isPassing(error)) throw error;
    if (arrivals.length === 1) {
      const fault = { arrival: arrivals[0] as Arrival, error };
      await setAside(runtime, keys, fault);
      return [fault];
    }
    const faults: Fault[] = [];
    for (const arrival of arrivals) faults.push(...(await applyOrIsolate(runtime, links, keys, [arrival])));
    return faults;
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
        ({ arrival }) => arrival,
      ),
    setAside: (keys, fault) => setAside(runtime, keys, fault),
    sweep: (keys, sweep) => schedule.sweep(keys, sweep),
    hasRoom: (bytes) => runtime.intake.hasRoom(bytes),
  };
  return queues.work(applier, runtime.runner, runtime.closing);
}
