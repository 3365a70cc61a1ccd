import type { RetryOptions } from '../subscribers/types.js';
import type { EventPattern } from '../tasks/events.js';
import type { Database } from './database.js';
import { Documents } from './documents.js';

export interface StoredSubscriber {
  name: string;
  events: EventPattern[];
  retry: Required<RetryOptions>;
  paused: boolean;
  /** Absent for a subscriber with handlers. */
  callback?: { url: string; encryptedSecret: string };
  createdAt: number;
}

export class SubscriberStore extends Documents<StoredSubscriber> {
  readonly #db: Database;

  constructor(db: Database) {
    super(db, db.registry.subscribers());
    this.#db = db;
  }

  /** Tells every partition. From then on, each event that commits there is owed to the subscriber. */
  async enlist({ name, paused }: StoredSubscriber): Promise<void> {
    const state = paused ? 'paused' : 'active';
    await Promise.all(
      this.#db.partitions.map(async (keys) => {
        // Reads first, so that a subscriber can still start, and drain, on a Redis that is full.
        if ((await this.#db.use((redis) => redis.hget(keys.subscribers(), name))) === state) return;
        await this.#db.write(keys, [
          ['HSET', keys.subscribers(), name, state],
          ['PUBLISH', keys.eventsChannel(), ''],
        ]);
      }),
    );
  }

  /** Forgets all that the subscriber is owed. */
  async delist(name: string): Promise<void> {
    await Promise.all(
      this.#db.partitions.map((keys) =>
        this.#db.write(keys, [
          ['HDEL', keys.subscribers(), name],
          ['UNLINK', keys.owed(name), keys.lanes(name), keys.attempts(name), keys.backlog(name)],
        ]),
      ),
    );
  }
}
