import { LRUCache } from 'lru-cache';
import { perInbox, type Runtime } from '../runtime.js';
import { RateLimit } from '../support/rate-limit.js';
import type { Change } from '../tasks/fold.js';

const MAX_EVENTS_PER_SECOND = 50;

const ratesOf = perInbox(
  () => new LRUCache<string, RateLimit>({ max: 10_000, memoMethod: () => new RateLimit() }),
);

/** Whether the change's agent has had so few events lately that they go ahead at a subscriber that is behind. */
export function hasHeadStart(runtime: Runtime, { head, events }: Change): boolean {
  const rate = ratesOf(runtime).memo(head.about.agent);
  const available = rate.available(MAX_EVENTS_PER_SECOND);
  rate.spend(Math.min(events.length, available));
  return events.length <= available;
}
