import { uniqueId } from '../../support/ids.js';
import { decodeCursor, encodeCursor, limitOf, type Page, type PageOptions } from '../../support/paging.js';
import { Database } from '../connection/database.js';
import { entrySchema, indexEntry, newestEntries } from './indexes.js';

/** Each kind has its own limit, so that a flood of replies cannot push out a change of configuration. */
const KINDS = ['configuration', 'tasks'] as const;
export type AuditKind = (typeof KINDS)[number];
export const AUDIT_LENGTH = 10_000;

/** The newest entries of the audit log. A member is its index entry, a space, and its JSON. */
export class AuditStore {
  constructor(private readonly db: Database) {}

  /** It works while Redis is full, since an erasure does. */
  async add(kind: AuditKind, at: number, entry: object): Promise<void> {
    const log = this.db.registry.audit(kind);
    await this.db.writeEvenIfFull(this.db.registry, [
      ['ZADD', log, 0, `${indexEntry(at, uniqueId())} ${JSON.stringify(entry)}`],
      ['ZREMRANGEBYRANK', log, 0, -AUDIT_LENGTH - 1],
    ]);
  }

  async newest<Entry>(options: PageOptions): Promise<Page<Entry>> {
    const limit = limitOf(options);
    const logs = KINDS.map((kind) => this.db.registry.audit(kind));
    const members = await newestEntries(this.db, logs, decodeCursor(entrySchema, options.cursor), limit + 1);
    return {
      items: members.slice(0, limit).map((member) => JSON.parse(member.slice(member.indexOf(' '))) as Entry),
      nextCursor: members.length > limit ? encodeCursor(members[limit - 1]?.split(' ')[0]) : null,
    };
  }
}
