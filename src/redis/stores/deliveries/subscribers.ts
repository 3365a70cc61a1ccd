import type { RetryOptions } from '../../../config/options.js';
import { TIMINGS } from '../../../scheduling/timings.js';
import type { Database } from '../../connection/database.js';
import type { PartitionKeys } from '../../connection/keys.js';
import { Args } from '../../connection/scripts.js';
import { Documents } from '../documents.js';
import type { Processes } from '../processes.js';
import { dueCommands } from '../schedule/due-sets.js';
import { encodeInterests, type Interest } from './filters.js';

export interface StoredCallback {
  url: string;
  encryptedSecret: string;
  /** The secrets before the last rotations, newest first. */
  earlier?: { encryptedSecret: string; expiresAt: number }[];
  headers?: { names: string[]; encrypted: string };
}

export interface StoredSubscriber extends Interest {
  name: string;
  retry: Required<RetryOptions>;
  paused: boolean;
  /** Absent for a subscriber with handlers. */
  callback?: StoredCallback;
  /** It is new and wants the events since this time. It gets none until its open tasks have been wound back to then. */
  startingFrom?: number;
  createdAt: number;
  /** When a registration last changed it. A restore shows by this going back. */
  definedAt?: number;
}

/** Only an active one is given events. */
function stateOf({ paused, startingFrom }: StoredSubscriber): 'starting' | 'paused' | 'active' {
  if (startingFrom !== undefined) return 'starting';
  return paused ? 'paused' : 'active';
}

type Present = Awaited<ReturnType<Processes['interests']>>;

/** A subscriber wants what its last registration wants, and what any of its running processes does. */
function interestsOf(subscriber: StoredSubscriber, present: Present): Interest[] {
  const role = `subscriber:${subscriber.name}`;
  return [subscriber, ...(subscriber.callback ? [] : present.filter((each) => each.role === role))];
}

/** What a partition holds of a subscriber. */
const listingOf = (subscriber: StoredSubscriber, present: Present): [state: string, interests: string] => [
  stateOf(subscriber),
  encodeInterests(interestsOf(subscriber, present)),
];

export class SubscriberStore extends Documents<StoredSubscriber> {
  constructor(
    db: Database,
    private readonly processes: Processes,
  ) {
    super(db, db.registry.subscribers(), (name, _before, after) => {
      if (!after)
        return [['SET', db.registry.deleted(name), db.now(), 'PX', TIMINGS.delivery.deletionKeptMs]];
      return after.startingFrom === undefined ? [] : dueCommands(db, db.registry.starting(), name, 0);
    });
  }

  /** 0 if it has not been deleted. */
  async deletedAt(name: string): Promise<number> {
    return Number(await this.db.use((redis) => redis.get(this.db.registry.deleted(name))));
  }

  /** The patterns of all that the subscriber wants. */
  async patternsOf(subscriber: StoredSubscriber): Promise<Interest['events']> {
    return interestsOf(subscriber, await this.processes.interests()).flatMap(({ events }) => events);
  }

  /** Tells every partition how the subscriber stands. From then on, each event that it wants is owed to it. */
  async enlist(subscriber: StoredSubscriber): Promise<void> {
    const { name } = subscriber;
    const listing = listingOf(subscriber, await this.processes.interests());
    const args = new Args(name, ...listing);
    await Promise.all(this.db.partitions.map((keys) => this.db.script('enlist', keys, args)));
    // Another change or a deletion may have told the partitions before we did.
    const [current, present] = await Promise.all([this.get(name), this.processes.interests()]);
    if (!current) await this.delist(name);
    else if (String(listingOf(current, present)) !== String(listing)) await this.enlist(current);
  }

  /** The subscribers that some partition lists differently from the registry, each with the partitions that lack it. */
  async outOfStep(): Promise<{ name: string; unknownIn: PartitionKeys[] }[]> {
    const { partitions } = this.db;
    const [all, present, listed] = await Promise.all([
      this.all(),
      this.processes.interests(),
      this.db.inPartitions((redis, keys) =>
        Promise.all([redis.hgetall(keys.subscribers()), redis.hgetall(keys.filters())]),
      ),
    ]);
    const wanted = new Map(all.map((each) => [each.name, String(listingOf(each, present))]));
    const names = new Set([...wanted.keys(), ...listed.flatMap(([states]) => Object.keys(states))]);
    return [...names]
      .filter((name) =>
        listed.some(([states, interests]) => `${states[name]},${interests[name]}` !== wanted.get(name)),
      )
      .map((name) => ({
        name,
        unknownIn: partitions.filter((_, index) => !Object.hasOwn(listed[index]?.[0] ?? {}, name)),
      }));
  }

  /** Forgets all that the subscriber is owed. */
  async delist(name: string): Promise<void> {
    await Promise.all(this.db.partitions.map((keys) => this.db.script('delist', keys, new Args(name))));
  }
}
