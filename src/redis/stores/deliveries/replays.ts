import { waitingLane } from '../../../delivery/lane.js';
import { groupBy } from '../../../support/objects.js';
import type { EventPattern } from '../../../tasks/events.js';
import type { Database, Guard } from '../../connection/database.js';
import type { PartitionKeys } from '../../connection/keys.js';
import { Args } from '../../connection/scripts.js';
import { dueCommands } from '../schedule/due-sets.js';
import type { StoredSubject } from '../subjects/read.js';
import type { Stub } from './dead-letters.js';
import { withReader, type Filter } from './filters.js';

/** Which past events are wanted. */
export interface Selection extends Filter {
  since: number;
  until: number;
  /** When it was asked for. No subject that is newer has any of them. */
  endAt: number;
  events?: EventPattern[];
  /** Only those that the subscriber has never been owed. */
  isCatchUp?: boolean;
}

/** One partition's share of a replay. */
export interface Replay {
  id: string;
  selection: Selection;
  /** The indexes that are left to walk, and the last entry of the first that has been dealt with. */
  indexes: string[];
  after: string;
  /** The subjects whose lanes may still be open. */
  open: string[];
  nextAt: number;
}

/** As a commit writes it. A subscriber that is starting has no other kind of lane. */
const laneAt = (done: number): string => JSON.stringify(waitingLane(done));

/** The replays that are under way. Each step opens lanes and moves the cursor in one write, so no crash repeats or skips one. */
export class Replays {
  constructor(private readonly db: Database) {}

  /** Does nothing in a partition that has a replay with this id. */
  async start(subscriber: string, replay: Replay, partitions = this.db.partitions): Promise<void> {
    for (const keys of partitions) {
      const commands = [
        ['HSETNX', keys.replays(subscriber), replay.id, JSON.stringify(replay)],
        ...dueCommands(this.db, keys.replaysDue(), `${subscriber} ${replay.id}`, 0),
      ];
      await this.db.write(keys, commands);
    }
  }

  async of(keys: PartitionKeys, subscriber: string): Promise<Replay[]> {
    const stored = await this.db.use((redis) => redis.hvals(keys.replays(subscriber)));
    return stored.map((json) => JSON.parse(json) as Replay);
  }

  async count(subscriber: string): Promise<number> {
    const replays = await Promise.all(this.db.partitions.map((keys) => this.of(keys, subscriber)));
    return new Set(replays.flat().map(({ id }) => id)).size;
  }

  /** Those of its lanes that are still at work. One that keeps failing must not hold up the rest. */
  async stillOpen(keys: PartitionKeys, subscriber: string, { id, open }: Replay): Promise<string[]> {
    if (open.length === 0) return [];
    const lanes = open.map((subject) => `${subject}#${id}`);
    const [states, attempts] = await this.db.use((redis) =>
      Promise.all([
        redis.hmget(keys.lanes(subscriber), ...lanes),
        redis.hmget(keys.attempts(subscriber), ...lanes),
      ]),
    );
    return open.filter((_, index) => states[index] !== null && attempts[index] === null);
  }

  /** Does nothing if another worker has taken this step. */
  async step(
    keys: PartitionKeys,
    subscriber: string,
    from: Replay,
    to: Replay,
    lanes: [subject: string, stubs: Stub[]][],
  ): Promise<void> {
    const next = to.indexes.length > 0 ? JSON.stringify(to) : '';
    const args = new Args(subscriber, from.id, JSON.stringify(from), next);
    for (const [subject, stubs] of lanes) args.add(subject).list(stubs.map((stub) => JSON.stringify(stub)));
    await this.db.script('replay', keys, args);
  }

  /** The subjects in which the subscriber is owed new events. */
  async *owedSubjects(keys: PartitionKeys, subscriber: string): AsyncGenerator<string[]> {
    for await (const lanes of this.db.scan('hscan', keys.lanes(subscriber)))
      yield lanes.filter((lane) => !lane.includes('#'));
  }

  /**
   * Winds the lane of a subscriber that is starting back over some events, given by their types. `doneSeq` is where
   * it stood. False if the lane, the subject or the subscriber has changed since.
   */
  async rewind(
    subscriber: string,
    { subject, version, head }: StoredSubject,
    doneSeq: number | undefined,
    types: string[],
  ): Promise<boolean> {
    const keys = this.db.partitionFor(subject);
    const readers = await this.db.hget(keys.head(subject), 'readers');
    const commands = [
      ['HSET', keys.lanes(subscriber), subject, laneAt((doneSeq ?? head?.seq ?? 0) - types.length)],
      ['HSET', keys.head(subject), 'readers', withReader(readers, subscriber)],
      ['ZADD', keys.owed(subscriber), this.db.now(), subject],
    ];
    for (const [type, { length }] of groupBy(types, String))
      commands.push(['HINCRBY', keys.backlog(subscriber), type, length]);
    return this.db.write(keys, commands, [
      [keys.subscribers(), subscriber, 'starting'],
      [keys.lanes(subscriber), subject, doneSeq === undefined ? null : laneAt(doneSeq)],
      [keys.head(subject), 'readers', readers],
      // A subject with a lane stays live, and its new events do not move the lane.
      ...(doneSeq === undefined ? [[keys.head(subject), 'version', version] satisfies Guard] : []),
    ]);
  }
}
