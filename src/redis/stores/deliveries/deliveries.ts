import { parseStored } from '../../../support/objects.js';
import { isoTime } from '../../../support/text.js';
import type { Database } from '../../connection/database.js';
import type { PartitionKeys } from '../../connection/keys.js';
import { Args, isDamaged, type Damaged } from '../../connection/scripts.js';
import type { Attempt, Stub } from './dead-letters.js';
import { addSettlement, MAX_RUN, toDelivery, type Delivery, type Leased, type Settlement } from './leases.js';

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

export interface Position {
  /** Absent when it is owed no new event. */
  doneSeq?: number;
  /** The failed attempts at the event after `doneSeq`, and when the next is due. */
  attempts: Attempt[];
  retryAt?: number;
  /** Since when each is a dead letter, by seq. */
  dead: Map<number, number>;
  replaying: Set<number>;
}

/** As in `settle.lua`. */
type LaneState = 'held' | 'taken' | 'lost' | 'idle' | 'parked';
export type Settled = Delivery | Damaged | LaneState;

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
    only: 'untried' | '' = '',
  ): Promise<{ claimed: (Delivery | Damaged)[]; dueInMs: number; known: boolean }> {
    const [leased, dueInMs, known] = await this.#db.script<[Leased[], number, boolean]>(
      'claim',
      keys,
      takerArgs(taker).add(limit, MAX_RUN, only),
    );
    return { claimed: leased.map(toDelivery), dueInMs: dueInMs < 0 ? Infinity : dueInMs, known };
  }

  async settle(keys: PartitionKeys, taker: Taker, settlements: Settlement[]): Promise<Settled[]> {
    const args = takerArgs(taker);
    for (const settlement of settlements) args.group(() => addSettlement(args, taker.name, settlement));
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

  /** Makes the events due now that are waiting for another attempt, and first failed at or after `since`. */
  async retryNow(subscriber: string, since = 0): Promise<void> {
    for (const keys of this.#db.partitions) {
      let cursor = '0';
      do cursor = await this.#db.script<string>('retry', keys, new Args(subscriber, cursor, isoTime(since)));
      while (cursor !== '0');
    }
  }

  /** Drops every subscriber's failed attempts at the subject's next event. */
  async forgetAttempts(subject: string): Promise<void> {
    const keys = this.#db.partitionFor(subject);
    await this.#db.use(async (redis) => {
      const subscribers = await redis.hkeys(keys.subscribers());
      await Promise.all(subscribers.map((name) => redis.hdel(keys.attempts(name), subject)));
    });
  }

  /** When the subscriber's earliest lane is due. */
  async nextDue(subscriber: string): Promise<number | undefined> {
    const firsts = await this.#db.use((redis) =>
      Promise.all(
        this.#db.partitions.map((keys) => redis.zrange(keys.owed(subscriber), 0, '0', 'WITHSCORES')),
      ),
    );
    const at = Math.min(...firsts.map(([, score]) => Number(score ?? Infinity)));
    return at < Infinity ? at : undefined;
  }

  /** The subscriber's lanes that are due first. */
  async earliestLanes(subscriber: string, count: number): Promise<string[]> {
    const lists = await this.#db.use((redis) =>
      Promise.all(
        this.#db.partitions.map((keys) =>
          redis.zrange(keys.owed(subscriber), 0, String(count - 1), 'WITHSCORES'),
        ),
      ),
    );
    return lists
      .flatMap((flat) =>
        flat.flatMap((lane, index) => (index % 2 ? [] : { lane, dueAt: Number(flat[index + 1]) })),
      )
      .sort((a, b) => a.dueAt - b.dueAt)
      .slice(0, count)
      .map(({ lane }) => lane);
  }

  /** How far one lane has come, and what it has met at its next event. */
  async failures(
    subscriber: string,
    subject: string,
    lane: string,
  ): Promise<Omit<Position, 'dead' | 'replaying'>> {
    const keys = this.#db.partitionFor(subject);
    const [state, attempts, dueAt] = await this.#db.use((redis) =>
      Promise.all([
        redis.hget(keys.lanes(subscriber), lane),
        redis.hget(keys.attempts(subscriber), lane),
        redis.zscore(keys.owed(subscriber), lane),
      ]),
    );
    return {
      doneSeq: state === null ? undefined : parseInt(state),
      attempts: parseStored(attempts) ?? [],
      retryAt: attempts !== null && state?.includes(' ') === false ? Number(dueAt) : undefined,
    };
  }

  /** Where a subscriber stands in one subject. */
  async position(subscriber: string, subject: string): Promise<Position> {
    const keys = this.#db.partitionFor(subject);
    const position: Position = {
      ...(await this.failures(subscriber, subject, subject)),
      dead: new Map(),
      replaying: new Set(),
    };
    const marks = await this.#db.use((redis) => redis.hgetall(keys.deadOf(subject)));
    for (const [field, value] of Object.entries(marks)) {
      const [name, seq, replay] = field.split(' ');
      if (name !== subscriber) continue;
      if (!replay) position.dead.set(Number(seq), parseInt(value));
      else for (const each of await this.#replaying(keys, subscriber, value)) position.replaying.add(each);
    }
    return position;
  }

  /** The events that a replay's lane has yet to deliver. */
  async #replaying(keys: PartitionKeys, subscriber: string, lane: string): Promise<number[]> {
    const state = await this.#db.use((redis) => redis.hget(keys.lanes(subscriber), lane));
    if (state === null) return [];
    const stubs = await this.#db.use((redis) =>
      redis.lrange(keys.stubs(subscriber, lane), parseInt(state), -1),
    );
    return stubs.map((json) => (JSON.parse(json) as Stub).seq);
  }
}
