// What a process holds of a lane, and what it tells Redis when it is through with that.
import { parseStored } from '../../../support/objects.js';
import { eventId, type About, type StoredEvent } from '../../../tasks/head.js';
import type { Args, Damaged } from '../../connection/scripts.js';
import { deadLetterId, type Attempt, type StoredDeadLetter, type Stub } from './dead-letters.js';

/** The most events that one lease holds, and so the most of a task that a death can have delivered again. */
export const MAX_RUN = 100;

type Outcome = 'delivered' | 'unwanted';

/** One event, leased to one process for one subscriber. It is part of a run: those that one trip leases and settles. */
export interface Delivery {
  lane: string;
  subject: string;
  about: About;
  event: StoredEvent | Stub;
  /** The failed attempts so far. */
  attempts: Attempt[];
  /** What `claim.lua` found of the lease before. */
  how: '' | 'died' | 'own' | 'alone';
  /** It was in a run at a death that its attempts do not show yet. */
  isDoubted: boolean;
  /** The run's finished events. */
  before: [type: string, outcome: Outcome][];
  /** The JSON of the run's later events. One that the subscriber does not want is only its type. */
  after: string[];
}

export type Settlement = { delivery: Delivery } & (
  | /** `nextRun`: how many of the lane's next events to lease. 0 lets it go. */
    { action: 'done'; outcome: Outcome; nextRun: number }
  | { action: 'begin' | 'renew' | 'release' }
  | { action: 'retry'; delayMs: number; attempts: Attempt[] }
  | { action: 'bury'; attempts: Attempt[] }
);

export type Leased = [
  lane: string,
  event: string,
  about: string,
  after: string[],
  isDoubted: boolean,
  attempts?: string | false,
  how?: Delivery['how'],
];

export const idOf = ({ about, event }: Delivery): string =>
  'step' in event ? event.id : eventId(about, event);

export function toDelivery([lane, event, about, after, isDoubted, attempts, how = '']: Leased):
  Delivery | Damaged {
  const subject = lane.split('#')[0] as string;
  try {
    if (!about) throw new SyntaxError('no record');
    return {
      lane,
      subject,
      about: JSON.parse(about) as About,
      event: JSON.parse(event) as Delivery['event'],
      attempts: parseStored(attempts) ?? [],
      how,
      isDoubted: isDoubted && !attempts,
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
    return { ...delivery, event, attempts: [], before, after: delivery.after.slice(index + 1) };
  } catch {
    // The next lease begins with the damaged event, and reports it.
    return undefined;
  }
}

/** In the form that `settle.lua` reads. */
export function addSettlement(args: Args, subscriber: string, settlement: Settlement): void {
  const { lane, event, subject, before } = settlement.delivery;
  args
    .add(lane, 'step' in event ? event.step : event.seq, event.seq, event.type)
    .list(before.flat())
    .add(settlement.action);
  if (settlement.action === 'done') args.add(settlement.outcome, settlement.nextRun);
  if (settlement.action === 'retry') args.add(settlement.delayMs, JSON.stringify(settlement.attempts));
  if (settlement.action !== 'bury') return;
  const letter: StoredDeadLetter = {
    subscriber,
    subject,
    seq: event.seq,
    type: event.type,
    attempts: settlement.attempts,
  };
  args.add(deadLetterId(idOf(settlement.delivery), subscriber), JSON.stringify(letter));
}
