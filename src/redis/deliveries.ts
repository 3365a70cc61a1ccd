import { uniqueId } from '../support/ids.js';
import { parseStored } from '../support/objects.js';
import type { Attempt } from '../subscribers/types.js';
import { eventId, type About, type StoredEvent } from '../tasks/head.js';
import type { Database } from './database.js';
import { deadLetterId, type StoredDeadLetter } from './dead-letters.js';
import type { PartitionKeys } from './keys.js';
import { Args } from './scripts.js';

/** How long a lane stays with a process that has stopped renewing it. */
export const LANE_LEASE_MS = 8000;

export interface Reader {
  name: string;
  events: readonly string[];
}

/** One event, leased to one process for one subscriber. */
export interface Delivery {
  lane: string;
  token: string;
  subject: string;
  about: About;
  event: StoredEvent;
  /** The failed attempts so far. */
  attempts: Attempt[];
}

/** `continue` and `finish` both mean delivered; the first keeps the lane for its next event. */
export type Settlement = { delivery: Delivery } & (
  | { action: 'continue' | 'finish' | 'renew' | 'release' }
  | { action: 'retry'; delayMs: number; attempts: Attempt[] }
  | { action: 'bury'; attempts: Attempt[] }
);

export type Settled = Delivery | 'held' | 'idle' | 'parked' | 'lost';

type Leased = [lane: string, event: string, about: string, attempts?: string | false];

function toDelivery([lane, event, about, attempts]: Leased, token: string): Delivery | 'lost' {
  try {
    return {
      lane,
      token,
      subject: lane.split('#')[0] as string,
      about: JSON.parse(about) as About,
      event: JSON.parse(event) as StoredEvent,
      attempts: parseStored(attempts) ?? [],
    };
  } catch {
    // Damaged data stays in the backlog, and must not take the rest of its batch with it.
    return 'lost';
  }
}

function settlementArgs(subscriber: string, settlement: Settlement): (string | number)[] {
  const { lane, token, event, about, subject } = settlement.delivery;
  const common = [lane, token, event.seq, event.type, settlement.action];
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

  async claim(
    keys: PartitionKeys,
    reader: Reader,
    limit: number,
  ): Promise<{ claimed: Delivery[]; dueInMs: number }> {
    const token = uniqueId();
    const args = new Args(reader.name, LANE_LEASE_MS, reader.events.join(' '), token, limit);
    const [leased, dueInMs] = await this.#db.script<[Leased[], number]>('claim', keys, args);
    const claimed = leased.map((each) => toDelivery(each, token)).filter((each) => each !== 'lost');
    return { claimed, dueInMs: dueInMs < 0 ? Infinity : dueInMs };
  }

  async settle(keys: PartitionKeys, reader: Reader, settlements: Settlement[]): Promise<Settled[]> {
    const args = new Args(reader.name, LANE_LEASE_MS, reader.events.join(' '));
    for (const settlement of settlements) args.list(settlementArgs(reader.name, settlement));
    const replies = await this.#db.script<(Leased | Exclude<Settled, Delivery> | 'damaged')[]>(
      'settle',
      keys,
      args,
    );
    return settlements.map(({ delivery }, index) => {
      const reply = replies[index] ?? 'lost';
      if (typeof reply !== 'string') return toDelivery(reply, delivery.token);
      return reply === 'damaged' ? 'lost' : reply;
    });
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
