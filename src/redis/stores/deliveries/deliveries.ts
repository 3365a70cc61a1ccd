import { parseStored } from '../../../support/objects.js';
import { eventId, type About, type StoredEvent } from '../../../tasks/head.js';
import type { Database } from '../../connection/database.js';
import type { PartitionKeys } from '../../connection/keys.js';
import { Args, isDamaged, type Damaged } from '../../connection/scripts.js';
import { deadLetterId, type Attempt, type StoredDeadLetter } from './dead-letters.js';

/** How long a lane stays with a process that has stopped renewing it. */
export const LANE_LEASE_MS = 8000;

export interface Reader {
  name: string;
  events: readonly string[];
}

/** One process's share of a subscriber. */
export interface Taker extends Reader {
  token: string;
}

/** One event, leased to one process for one subscriber. */
export interface Delivery {
  lane: string;
  subject: string;
  about: About;
  event: StoredEvent;
  /** The failed attempts so far. */
  attempts: Attempt[];
  /** What `claim.lua` found of the lease before. */
  how: '' | 'died' | 'own' | 'alone';
}

/** `continue` and `finish` both mean delivered; the first keeps the lane for its next event. */
export type Settlement = { delivery: Delivery } & (
  | { action: 'continue' | 'finish' | 'begin' | 'renew' | 'release' }
  | { action: 'retry'; delayMs: number; attempts: Attempt[] }
  | { action: 'bury'; attempts: Attempt[] }
);

/** As in `settle.lua`. */
type LaneState = 'held' | 'taken' | 'lost' | 'idle' | 'parked';
export type Settled = Delivery | Damaged | LaneState;

type Leased = [lane: string, event: string, about: string, attempts?: string | false, how?: Delivery['how']];

function toDelivery([lane, event, about, attempts, how = '']: Leased): Delivery | Damaged {
  const subject = lane.split('#')[0] as string;
  try {
    if (!about) throw new SyntaxError('no record');
    return {
      lane,
      subject,
      about: JSON.parse(about) as About,
      event: JSON.parse(event) as StoredEvent,
      attempts: parseStored(attempts) ?? [],
      how,
    };
  } catch {
    // The parser's own message would quote the content.
    return { damaged: `what Redis holds of ${subject} is damaged` };
  }
}

function settlementArgs(subscriber: string, settlement: Settlement): (string | number)[] {
  const { lane, event, about, subject } = settlement.delivery;
  const common = [lane, event.seq, event.type, settlement.action];
  if (settlement.action === 'retry')
    return [...common, settlement.delayMs, JSON.stringify(settlement.attempts)];
  if (settlement.action !== 'bury') return common;
  const letter: StoredDeadLetter = {
    subscriber,
    subject,
    seq: event.seq,
    type: event.type,
    attempts: settlement.attempts,
  };
  return [...common, deadLetterId(eventId(about, event), subscriber), JSON.stringify(letter)];
}

const takerArgs = ({ name, events, token }: Taker): Args =>
  new Args(name, LANE_LEASE_MS, events.join(' '), token);

/** What each subscriber is owed, and where it stands in each subject's events. */
export class Deliveries {
  readonly #db: Database;

  constructor(db: Database) {
    this.#db = db;
  }

  /** Calls `listener` when a partition may have something new for subscribers. */
  onEvents(keys: PartitionKeys, listener: () => void): () => void {
    return this.#db.signals.on(keys.eventsChannel(), listener);
  }

  /** `known` is false for a subscriber that has been deleted. */
  async claim(
    keys: PartitionKeys,
    taker: Taker,
    limit: number,
  ): Promise<{ claimed: (Delivery | Damaged)[]; dueInMs: number; known: boolean }> {
    const [leased, dueInMs, known] = await this.#db.script<[Leased[], number, boolean]>(
      'claim',
      keys,
      takerArgs(taker).add(limit),
    );
    return { claimed: leased.map(toDelivery), dueInMs: dueInMs < 0 ? Infinity : dueInMs, known };
  }

  async settle(keys: PartitionKeys, taker: Taker, settlements: Settlement[]): Promise<Settled[]> {
    const args = takerArgs(taker);
    for (const settlement of settlements) args.list(settlementArgs(taker.name, settlement));
    const replies = await this.#db.script<(Leased | Damaged | LaneState)[]>('settle', keys, args);
    return replies.map((reply) =>
      typeof reply === 'string' || isDamaged(reply) ? reply : toDelivery(reply),
    );
  }

  /** The owed events, counted by type. */
  async backlog(subscriber: string): Promise<[type: string, count: number][]> {
    const { partitions } = this.#db;
    const counts = await this.#db.use((redis) =>
      Promise.all(partitions.map((keys) => redis.hgetall(keys.backlog(subscriber)))),
    );
    return counts.flatMap((byType) => Object.entries(byType)).map(([type, count]) => [type, Number(count)]);
  }

  /** Where a subscriber stands in one subject. `doneSeq` is absent when nothing is owed. */
  async position(
    subscriber: string,
    subject: string,
  ): Promise<{ doneSeq?: number; attempts: Attempt[]; deadSeqs: number[] }> {
    const keys = this.#db.partitionFor(subject);
    const [lane, attempts, dead] = await this.#db.use((redis) =>
      Promise.all([
        redis.hget(keys.lanes(subscriber), subject),
        redis.hget(keys.attempts(subscriber), subject),
        redis.hkeys(keys.deadOf(subject)),
      ]),
    );
    const deadSeqs = dead
      .map((field) => field.split(' '))
      .filter(([name, , replay]) => name === subscriber && !replay)
      .map(([, seq]) => Number(seq));
    return {
      doneSeq: lane === null ? undefined : parseInt(lane),
      attempts: parseStored(attempts) ?? [],
      deadSeqs: deadSeqs.sort((a, b) => a - b),
    };
  }
}
