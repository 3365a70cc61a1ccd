// A subscriber is written to the registry and then to each partition. A crash between the two, a failover, or the
// death of one of its processes leaves the partitions behind, so workers compare them.
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { forgetDebts } from './registry.js';
import { newCatchUp } from './replay.js';

/** Resolves to when to call it again, if a registration was too young to judge. */
export async function repairSubscribers({ store }: Runtime): Promise<number> {
  let againAt = Infinity;
  for (const { name, unknownIn } of await store.subscribers.outOfStep()) {
    const subscriber = await store.subscribers.get(name);
    if (!subscriber) {
      await forgetDebts(store, name);
      continue;
    }
    const { agents, labels, createdAt: since, startingFrom } = subscriber;
    const registeredBy = since + TIMINGS.delivery.registeringMs;
    if (unknownIn.length > 0 && registeredBy > store.db.now()) {
      againAt = Math.min(againAt, registeredBy);
      continue;
    }
    await store.subscribers.enlist(subscriber);
    if (startingFrom !== undefined) continue;
    // Those partitions have committed events that were owed to it, and did not know.
    const replay = newCatchUp('repair', { since, until: store.db.now() + 1, agents, labels });
    await store.replays.start(name, replay, unknownIn);
  }
  return againAt;
}
