import type { RetryOptions } from '../../../config/options.js';
import type { EventPattern } from '../../../tasks/events.js';
import type { Database } from '../../connection/database.js';
import { Args } from '../../connection/scripts.js';
import { Documents } from '../documents.js';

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

  /**
   * Tells every partition how the subscriber stands. From then on, each event that commits there is owed to it.
   * If the partition has forgotten it, so are those since `since`.
   */
  async enlist({ name, paused }: StoredSubscriber, since?: number): Promise<void> {
    const args = new Args(
      name,
      paused ? 'paused' : 'active',
      ...(since === undefined ? [] : [String(since)]),
    );
    await Promise.all(this.#db.partitions.map((keys) => this.#db.script('enlist', keys, args)));
    // A pause, a resume or a deletion may have told the partitions before we did.
    const current = await this.get(name);
    if (!current) await this.delist(name);
    else if (current.paused !== paused) await this.enlist(current);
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
