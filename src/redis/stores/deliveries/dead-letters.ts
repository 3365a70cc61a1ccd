import { groupBy } from '../../../support/objects.js';
import type { Attempt, EventType } from '../../../tasks/events.js';
import type { Database } from '../../connection/database.js';
import { Args } from '../../connection/scripts.js';
import { idInEntry, newestEntries, total } from '../indexes.js';

/** A dead letter only refers to its event, which retention keeps for as long as the dead letter exists. */
export interface StoredDeadLetter {
  subscriber: string;
  subject: string;
  seq: number;
  type: EventType;
  attempts: Attempt[];
}

export interface ListedDeadLetter extends StoredDeadLetter {
  id: string;
  at: number;
  /** Its place in the index. */
  entry: string;
}

/** Stands for an event in a replay's lane. It has no content, so the event may be live, packed or archived. */
export interface Stub {
  /** Always the first field: Lua reads it without parsing the rest. */
  type: EventType;
  seq: number;
  id: string;
  /** Its place in the lane, from 1. */
  step: number;
}

export function deadLetterId(eventId: string, subscriber: string): string {
  return `${eventId}.${subscriber}`;
}

function decode(stored: string): ListedDeadLetter {
  const entry = stored.slice(0, stored.indexOf(' '));
  const letter = JSON.parse(stored.slice(entry.length)) as StoredDeadLetter;
  return { ...letter, id: idInEntry(entry), at: parseInt(entry), entry };
}

export class DeadLetterStore {
  constructor(private readonly db: Database) {}

  #indexes(subscriber?: string): string[] {
    return this.db.partitions.map((keys) => keys.deadIndex(subscriber));
  }

  async count(subscriber?: string): Promise<number> {
    return total(this.db, this.#indexes(subscriber));
  }

  /** Newest first. */
  async byIds(ids: string[]): Promise<ListedDeadLetter[]> {
    if (ids.length === 0) return [];
    const stored = (await this.db.inPartitions((redis, keys) => redis.hmget(keys.dead(), ...ids))).flat();
    const found = stored.filter((each) => each !== null);
    return found.sort().reverse().map(decode);
  }

  async ofSubject(subject: string): Promise<ListedDeadLetter[]> {
    const fields = await this.db.use((redis) => redis.hgetall(this.db.partitionFor(subject).deadOf(subject)));
    return this.byIds(
      Object.entries(fields).flatMap(([field, entry]) => (field.endsWith(' replay') ? [] : idInEntry(entry))),
    );
  }

  async newest(
    subscriber: string | undefined,
    before: string | undefined,
    count: number,
  ): Promise<ListedDeadLetter[]> {
    const entries = await newestEntries(this.db, this.#indexes(subscriber), before, count);
    return this.byIds(entries.map(idInEntry));
  }

  /** Returns how many were still dead letters. */
  async resolve(action: 'replay' | 'discard', letters: ListedDeadLetter[]): Promise<number> {
    let resolved = 0;
    for (const [keys, group] of groupBy(letters, ({ subject }) => this.db.partitionFor(subject))) {
      const args = new Args(action);
      for (const { subscriber, subject, seq, type, entry, id } of group) {
        const stub: Stub = { type, seq, id: id.slice(0, id.indexOf('.')), step: 1 };
        args.list([subscriber, subject, seq, entry, JSON.stringify(stub)]);
      }
      resolved += await this.db.script<number>('resolveDead', keys, args);
    }
    return resolved;
  }

  /** Dead letters made while this runs are skipped, so that a replay that fails again cannot loop. */
  async resolveAll(action: 'replay' | 'discard', subscriber?: string): Promise<number> {
    let resolved = 0;
    for (let before: string | undefined; ;) {
      const letters = await this.newest(subscriber, before, 500);
      if (letters.length === 0) return resolved;
      resolved += await this.resolve(action, letters);
      before = letters.at(-1)?.entry;
    }
  }
}
