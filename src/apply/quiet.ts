import { LRUCache } from 'lru-cache';
import { perInbox, type Runtime } from '../runtime.js';
import { RateLimit } from '../support/rate-limit.js';
import type { Change } from '../tasks/fold.js';

/** An agent is quiet while it has no more events a second than this. */
const QUIET_RATE = 50;

const ratesOf = perInbox(
  () => new LRUCache<string, RateLimit>({ max: 10_000, memoMethod: () => new RateLimit() }),
);

/** Whether the change's agent is quiet. Its events count towards the next answer. */
export function isQuiet(runtime: Runtime, { head, events }: Change): boolean {
  const rate = ratesOf(runtime).memo(head.about.agent);
  const available = rate.available(QUIET_RATE);
  rate.spend(Math.min(events.length, available));
  return events.length <= available;
}
