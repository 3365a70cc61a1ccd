// A run is the events of a lane that one round trip leases, and one round trip records.
import { nextLane, type Lane, type LaneNews } from '../../../delivery/lane.js';
import { TIMINGS } from '../../../scheduling/timings.js';
import { parseStored } from '../../../support/objects.js';
import type { Attempt } from '../../../tasks/events.js';
import { eventId, type About, type StoredEvent } from '../../../tasks/head.js';
import type { Arg, Args, Damaged } from '../../connection/scripts.js';
import { deadLetterId, type StoredDeadLetter, type Stub } from './dead-letters.js';

/** The most events in a run, and so the most of a task that a crash can have delivered again. */
export const MAX_RUN = 100;

export type Outcome = 'delivered' | 'unwanted';

/** One event of a run. */
export interface Delivery {
  /** The lane's name, and the lane as this process last saw it. */
  name: string;
  lane: Lane;
  subject: string;
  about: About;
  event: StoredEvent | Stub;
  /** The failed attempts so far. */
  attempts: Attempt[];
  /** The run's finished events. */
  before: [type: string, outcome: Outcome][];
  /** The JSON of the run's later events. One that the subscriber does not want is only its type. */
  after: string[];
}

/** What became of a delivery. */
export type Report = { delivery: Delivery } & (
  | { kind: 'alone' | 'working' | 'expired' }
  | { kind: 'finished'; outcome: Outcome; nextRun: number }
  | { kind: 'failed'; delayMs: number; attempts: Attempt[] }
  | { kind: 'dead'; attempts: Attempt[] }
);

/** As `lanes.lua` gives it. */
export type StoredRun = [name: string, lane: string, event: string, about: string | false, after: string[]];

export const idOf = ({ about, event }: Delivery): string =>
  'step' in event ? event.id : eventId(about, event);

export const positionOf = ({ event }: Delivery): number => ('step' in event ? event.step : event.seq);

export const crashesIn = (attempts: Attempt[]): number => attempts.filter(({ died }) => died).length;

export function toDelivery(
  [name, lane, event, about, after]: StoredRun,
  attempts?: string | false,
): Delivery | Damaged {
  const subject = name.split('#')[0] as string;
  try {
    return {
      name,
      lane: JSON.parse(lane) as Lane,
      subject,
      about: JSON.parse(about || '') as About,
      event: JSON.parse(event) as Delivery['event'],
      attempts: parseStored(attempts) ?? [],
      before: [],
      after,
    };
  } catch {
    // The parser's own message would quote the content.
    return { damaged: `what Redis holds of ${subject} is damaged` };
  }
}

/** The run's next wanted event, once this one has its outcome. Undefined at the run's end. */
export function nextInRun(delivery: Delivery, outcome: Outcome): Delivery | undefined {
  const index = delivery.after.findIndex((json) => json.startsWith('{'));
  if (index < 0) return undefined;
  try {
    const event = JSON.parse(delivery.after[index] as string) as StoredEvent;
    const skipped = delivery.after.slice(0, index).map((type): [string, Outcome] => [type, 'unwanted']);
    const before = delivery.before.concat([[delivery.event.type, outcome]], skipped);
    const { name, lane, subject, about, after } = delivery;
    return { name, lane, subject, about, event, attempts: [], before, after: after.slice(index + 1) };
  } catch {
    // The next run begins with the damaged event, and reports it.
    return undefined;
  }
}

function newsOf(report: Report, by: string): LaneNews {
  const { lane, before } = report.delivery;
  const position = positionOf(report.delivery);
  const first = position - before.length;
  // Each is written out, since a spread here costs a worker a few percent of its speed.
  if (report.kind === 'finished') return { by, first, position, kind: report.kind, nextRun: report.nextRun };
  if (report.kind === 'expired') return { by, first, position, kind: report.kind, holder: lane.holder };
  if (report.kind !== 'failed') return { by, first, position, kind: report.kind };
  return {
    by,
    first,
    position,
    kind: report.kind,
    delayMs: report.delayMs,
    crashes: crashesIn(report.attempts),
  };
}

/** Applies a report to a lane by the lane's rules. Gives the new lane and its arguments for `record.lua`, or undefined. */
export function decide(
  report: Report,
  lane: Lane | undefined,
  { name: subscriber, token }: { name: string; token: string },
): { lane: Lane; addTo(args: Args): void } | undefined {
  const news = newsOf(report, token);
  const move = nextLane(lane, news);
  if (!lane || !move) return undefined;
  const { subject, event, before } = report.delivery;
  const finished = [...before, [event.type, report.kind === 'finished' ? report.outcome : '']].slice(
    lane.done + 1 - news.first,
    move.lane.done + 1 - news.first,
  );
  const next =
    'nextRun' in move
      ? ['run', move.nextRun]
      : ['due', 'delayMs' in move ? move.delayMs : TIMINGS.runner.leaseMs];

  let failure: Arg[] = [''];
  if (report.kind === 'failed' && 'delayMs' in move && report.attempts.length > 0)
    failure = ['attempts', JSON.stringify(report.attempts)];
  if (report.kind === 'dead' && lane.done < news.position) {
    const { seq, type } = event;
    const letter: StoredDeadLetter = { subscriber, subject, seq, type, attempts: report.attempts };
    failure = ['letter', JSON.stringify(letter), deadLetterId(idOf(report.delivery), subscriber)];
  }
  const firstSeq = event.seq - (news.position - lane.done - 1);
  return {
    lane: move.lane,
    addTo: (args) =>
      args
        .add(JSON.stringify(lane), JSON.stringify(move.lane), ...next, event.seq, firstSeq)
        .list(([] as string[]).concat(...finished))
        .add(...failure),
  };
}
