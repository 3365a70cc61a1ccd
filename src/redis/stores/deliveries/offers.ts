// What `open-lanes.lua` is told of the subscribers in this process, and what it hands them.
import type { Lane } from '../../../delivery/lane.js';
import { TIMINGS } from '../../../scheduling/timings.js';
import { copyJson } from '../../../support/objects.js';
import type { About, StoredEvent } from '../../../tasks/head.js';
import { Args } from '../../connection/scripts.js';
import type { Taker } from './deliveries.js';
import { MAX_RUN, type Delivery } from './runs.js';

/** A subscriber in this process that takes some of the lanes which a commit opens. */
export interface Offer {
  taker: Taker;
  places: number;
  take(delivery: Delivery): void;
}

export type HandedRun = [subscriber: string, lane: string, eventsBefore: number, length: number];

export function offerArgs(offers: Offer[]): Args {
  const args = new Args(TIMINGS.runner.leaseMs, MAX_RUN, offers.length);
  for (const { taker, places } of offers) args.add(taker.name, taker.events.join(' '), taker.token, places);
  return args;
}

/** `json` has the events as they were committed. A handler gets its own copy, since apply goes on using the objects. */
export function handOver(
  offers: Offer[],
  [name, lane, before, length]: HandedRun,
  { subject, about, events, json }: { subject: string; about: About; events: StoredEvent[]; json: string[] },
): void {
  offers
    .find(({ taker }) => taker.name === name)
    ?.take({
      name: subject,
      lane: JSON.parse(lane) as Lane,
      subject,
      about: copyJson(about),
      event: copyJson(events[before] as StoredEvent),
      attempts: [],
      before: [],
      after: json.slice(before + 1, before + length),
    });
}
