import type { Page, PageOptions } from '../../support/paging.js';
import type { Labels } from '../../tasks/records.js';
import { Database } from '../connection/database.js';
import type { Command } from '../connection/scripts.js';
import { Documents } from './documents.js';
import { indexEntry } from './indexes.js';
import { dueCommands } from './schedule/due-sets.js';

export interface StoredKey {
  id: string;
  name: string;
  can: string[];
  labels?: Labels;
  task?: { agent: string; taskId: string };
  /** The SHA-256 of its token. */
  hash: string;
  /** The id of the key that made it. */
  madeBy?: string;
  createdAt: number;
  expiresAt?: number;
}

function bookkeeping(db: Database, id: string, before?: StoredKey, after?: StoredKey): Command[] {
  const keys = db.registry;
  const { labels = {}, createdAt, expiresAt } = (after ?? before) as StoredKey;
  const entry = indexEntry(createdAt, id);
  const indexes = [keys.keyIndex(), ...Object.entries(labels).map((label) => keys.keyLabel(...label))];
  if (!after) return [...indexes.map((index) => ['ZREM', index, entry]), ['ZREM', keys.keysExpiring(), id]];
  const expiry = expiresAt === undefined ? [] : dueCommands(db, keys.keysExpiring(), id, expiresAt);
  return [...indexes.map((index) => ['ZADD', index, 0, entry]), ...expiry];
}

/** The API's keys, by id. One never changes. */
export class KeyStore extends Documents<StoredKey> {
  constructor(db: Database) {
    super(db, db.registry.keys(), (id, before, after) => bookkeeping(db, id, before, after));
  }

  newest(label: [name: string, value: string] | undefined, options: PageOptions): Promise<Page<StoredKey>> {
    const keys = this.db.registry;
    return this.page(label ? keys.keyLabel(...label) : keys.keyIndex(), options);
  }

  /** A key that has leaked must be revocable while Redis is full too. */
  async revoke(key: StoredKey): Promise<void> {
    const { commands } = this.deleting(key.id, key);
    await this.db.writeEvenIfFull(this.db.registry, commands);
    this.db.signals.emit(this.db.registry.keys(), key.id);
  }
}
