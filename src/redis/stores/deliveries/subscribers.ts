import type { RetryOptions } from '../../../config/options.js';
import type { EventPattern } from '../../../tasks/events.js';
import type { Database } from '../../connection/database.js';
import { Args } from '../../connection/scripts.js';
import { Documents } from '../documents.js';
import { encodeFilter, type Filter } from './filters.js';

export interface StoredCallback {
  url: string;
  encryptedSecret: string;
  /** The secrets before the last rotations, newest first. */
  earlier?: { encryptedSecret: string; expiresAt: number }[];
  headers?: { names: string[]; encrypted: string };
}

export interface StoredSubscriber extends Filter {
  name: string;
  events: EventPattern[];
  retry: Required<RetryOptions>;
  paused: boolean;
  /** Absent for a subscriber with handlers. */
  callback?: StoredCallback;
  /** It is new and wants the events since this time. It gets none until its open tasks have been wound back to then. */
  startingFrom?: number;
  createdAt: number;
}

/** Only an active one is given events. */
function stateOf({ paused, startingFrom }: StoredSubscriber): 'starting' | 'paused' | 'active' {
  if (startingFrom !== undefined) return 'starting';
  return paused ? 'paused' : 'active';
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
  async enlist(subscriber: StoredSubscriber, since?: number): Promise<void> {
    const { name } = subscriber;
    const [state, filter] = [stateOf(subscriber), encodeFilter(subscriber)];
    const args = new Args(name, state, filter, ...(since === undefined ? [] : [String(since)]));
    await Promise.all(this.#db.partitions.map((keys) => this.#db.script('enlist', keys, args)));
    // Another change or a deletion may have told the partitions before we did.
    const current = await this.get(name);
    if (!current) await this.delist(name);
    else if (stateOf(current) !== state || encodeFilter(current) !== filter) await this.enlist(current);
  }

  /** Forgets all that the subscriber is owed. */
  async delist(name: string): Promise<void> {
    await Promise.all(this.#db.partitions.map((keys) => this.#db.script('delist', keys, new Args(name))));
  }
}
