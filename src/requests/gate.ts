import type { SendGate } from '../redis/stores/requests.js';
import type { Runtime } from '../runtime.js';

const FIRST_PAUSE_MS = 500;
const MAX_PAUSE_MS = 15_000;

export const OPEN_GATE: SendGate = { taken: 0, nextAt: 0, failures: 0 };

/** Makes an agent's queue wait until a harmless call is answered, so that an outage costs few unknown outcomes. */
export async function closeGate({ store }: Runtime, agent: string): Promise<void> {
  await store.sendGates.update(agent, (gate = OPEN_GATE) => {
    const now = store.db.now();
    // Calls that fail together count as one.
    if (gate.downSince !== undefined && gate.nextAt > now) return undefined;
    const nextAt = now + Math.min(FIRST_PAUSE_MS * 2 ** gate.failures, MAX_PAUSE_MS);
    return { next: { ...gate, nextAt, downSince: gate.downSince ?? now, failures: gate.failures + 1 } };
  });
}

/** The pauses stay long until a message has been answered, in case only sends fail. */
export async function openGate({ store }: Runtime, agent: string, hasAnsweredSend: boolean): Promise<void> {
  await store.sendGates.update(agent, (gate) => {
    if (!gate || gate.failures === 0) return undefined;
    return {
      next: hasAnsweredSend
        ? { ...gate, failures: gate.downSince ? gate.failures : 0 }
        : { ...gate, downSince: undefined },
    };
  });
}
