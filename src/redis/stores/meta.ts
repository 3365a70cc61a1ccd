import type { Database } from '../connection/database.js';

/**
 * - `publicUrl`: where the running service takes pushes, for processes that have no `PUBLIC_URL` of their own.
 * - `outcomesSince`: what became of earlier events is not on record.
 * - `archiveError`: what a worker's last call to the archive ran into.
 */
type Field = 'publicUrl' | 'outcomesSince' | 'archiveError';

/** The single facts that hold for the whole inbox. */
export class Meta {
  constructor(private readonly db: Database) {}

  async get(field: Field): Promise<string | undefined> {
    return (await this.db.hget(this.db.registry.meta(), field)) ?? undefined;
  }

  async set(field: Field, value: string | undefined): Promise<void> {
    const meta = this.db.registry.meta();
    const command = value === undefined ? ['HDEL', meta, field] : ['HSET', meta, field, value];
    await this.db.writeEvenIfFull(this.db.registry, [command]);
  }
}
