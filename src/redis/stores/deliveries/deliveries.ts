import type { Lane } from '../../../delivery/lane.js';
import { TIMINGS } from '../../../scheduling/timings.js';
import { parseStored } from '../../../support/objects.js';
import { isoTime } from '../../../support/text.js';
import type { Attempt } from '../../../tasks/events.js';
import type { Database } from '../../connection/database.js';
import type { PartitionKeys } from '../../connection/keys.js';
import { Args, isDamaged, type Damaged } from '../../connection/scripts.js';
import type { Stub } from './dead-letters.js';
import {
  decide,
  MAX_RUN,
  positionOf,
  toDelivery,
  type Delivery,
  type Report,
  type StoredRun,
} from './runs.js';

/** One process's share of a subscriber. */
export interface Taker {
  name: string;
  events: readonly string[];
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

export interface Claims {
  claims: { delivery: Delivery | Damaged; isLeased: boolean }[];
  /** When another lane is due. */
  dueAt: number;
  /** False for a subscriber that has been deleted. */
  isKnown: boolean;
}

/**
 * What came of a report. Either the lane's `next` run is leased, or the lane is `due` when the report asked for that,
 * `waiting` or `closed`. If the rules refuse a report, its event is `taken` by another process, or finished and `gone`.
 */
export interface Recorded {
  status?: 'due' | 'waiting' | 'closed' | 'taken' | 'gone';
  next?: Delivery | Damaged;
}

type RecordReply =
  StoredRun | Damaged | 'due' | 'waiting' | 'closed' | 'erased' | { conflict: string | false };

const takerArgs = ({ name, events, token }: Taker): Args =>
  new Args(name, TIMINGS.runner.leaseMs, TIMINGS.delivery.leftMs, events.join(' '), token);

/** What each subscriber is owed, and where it stands in each subject's events. */
export class Deliveries {
  constructor(private readonly db: Database) {}

  /** Calls `listener` when a partition may have a new lane for the subscriber. */
  onOwed(keys: PartitionKeys, subscriber: string, listener: () => void): () => void {
    return this.db.signals.on(
      keys.eventsChannel(),
      (names) => names.split(' ').includes(subscriber) && listener(),
    );
  }

  async claim(keys: PartitionKeys, taker: Taker, limit: number, only: 'untried' | '' = ''): Promise<Claims> {
    const [claimed, dueAt, isKnown] = await this.db.script<
      [[StoredRun, string | false, boolean][], number | false, boolean]
    >('claim', keys, takerArgs(taker).add(limit, MAX_RUN, only));
    const claims = claimed.map(([run, attempts, isLeased]) => ({
      delivery: toDelivery(run, attempts),
      isLeased,
    }));
    return { claims, dueAt: dueAt === false ? Infinity : dueAt, isKnown };
  }

  /** Stores what the lanes' rules make of some reports. One whose lane has changed meanwhile is decided again. */
  async record(
    keys: PartitionKeys,
    taker: Taker,
    reports: Report[],
    lanes: (Lane | undefined)[] = reports.map(({ delivery }) => delivery.lane),
  ): Promise<Recorded[]> {
    const args = takerArgs(taker).list(reports.map(({ delivery }) => delivery.name));
    const moves = reports.map((report, index) => decide(report, lanes[index], taker));
    moves.forEach((move, index) => move && args.group(() => move.addTo(args.add(index + 1))));
    const replies = moves.some(Boolean) ? await this.db.script<RecordReply[]>('record', keys, args) : [];

    const again: [index: number, report: Report, lane: Lane | undefined][] = [];
    const results = reports.map((report, index): Recorded => {
      const { delivery } = report;
      const lane = lanes[index];
      const move = moves[index];
      if (!move) return { status: lane?.done === positionOf(delivery) - 1 ? 'taken' : 'gone' };
      const reply = replies.shift() as RecordReply;
      if (reply === 'due') delivery.lane = move.lane;
      if (reply === 'erased')
        again.push([index, { delivery, kind: 'finished', outcome: 'unwanted', nextRun: 0 }, lane]);
      else if (typeof reply === 'string') return { status: reply };
      else if ('conflict' in reply) again.push([index, report, parseStored<Lane>(reply.conflict)]);
      else return { next: isDamaged(reply) ? reply : toDelivery(reply) };
      return {};
    });
    if (again.length === 0) return results;
    const later = await this.record(
      keys,
      taker,
      again.map(([, report]) => report),
      again.map(([, , lane]) => lane),
    );
    for (const [at, [index]] of again.entries()) results[index] = later[at] as Recorded;
    return results;
  }

  /** The owed events, counted by type. */
  async backlog(subscriber: string): Promise<[type: string, count: number][]> {
    const { partitions } = this.db;
    const counts = await this.db.use((redis) =>
      Promise.all(partitions.map((keys) => redis.hgetall(keys.backlog(subscriber)))),
    );
    return counts.flatMap((byType) => Object.entries(byType)).map(([type, count]) => [type, Number(count)]);
  }

  /** Makes the events due now that are waiting for another attempt, and first failed from `since` to `until`. */
  async retryNow(subscriber: string, since = 0, until = this.db.now()): Promise<void> {
    for (const keys of this.db.partitions) {
      let cursor = '0';
      do
        cursor = await this.db.script<string>(
          'retry',
          keys,
          new Args(subscriber, cursor, isoTime(since), isoTime(until)),
        );
      while (cursor !== '0');
    }
  }

  /** Drops every subscriber's failed attempts at the subject's next event. */
  async forgetAttempts(subject: string): Promise<void> {
    const keys = this.db.partitionFor(subject);
    await this.db.use(async (redis) => {
      const subscribers = await redis.hkeys(keys.subscribers());
      await Promise.all(subscribers.map((name) => redis.hdel(keys.attempts(name), subject)));
    });
  }

  /** When the subscriber's earliest lane is due. */
  async nextDue(subscriber: string): Promise<number | undefined> {
    const firsts = await this.db.use((redis) =>
      Promise.all(
        this.db.partitions.map((keys) => redis.zrange(keys.owed(subscriber), 0, '0', 'WITHSCORES')),
      ),
    );
    const at = Math.min(...firsts.map(([, score]) => Number(score ?? Infinity)));
    return at < Infinity ? at : undefined;
  }

  /** The subscriber's lanes that are due first. */
  async earliestLanes(subscriber: string, count: number): Promise<string[]> {
    const lists = await this.db.use((redis) =>
      Promise.all(
        this.db.partitions.map((keys) =>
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
    const keys = this.db.partitionFor(subject);
    const [json, attempts, dueAt] = await this.db.use((redis) =>
      Promise.all([
        redis.hget(keys.lanes(subscriber), lane),
        redis.hget(keys.attempts(subscriber), lane),
        redis.zscore(keys.owed(subscriber), lane),
      ]),
    );
    const stored = parseStored<Lane>(json);
    return {
      doneSeq: stored?.done,
      attempts: parseStored(attempts) ?? [],
      retryAt: attempts !== null && stored && stored.state !== 'leased' ? Number(dueAt) : undefined,
    };
  }

  /** Where a subscriber stands in one subject. */
  async position(subscriber: string, subject: string): Promise<Position> {
    const keys = this.db.partitionFor(subject);
    const position: Position = {
      ...(await this.failures(subscriber, subject, subject)),
      dead: new Map(),
      replaying: new Set(),
    };
    const marks = await this.db.use((redis) => redis.hgetall(keys.deadOf(subject)));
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
    const stored = parseStored<Lane>(await this.db.use((redis) => redis.hget(keys.lanes(subscriber), lane)));
    if (!stored) return [];
    const stubs = await this.db.use((redis) => redis.lrange(keys.stubs(subscriber, lane), stored.done, -1));
    return stubs.map((json) => (JSON.parse(json) as Stub).seq);
  }
}
