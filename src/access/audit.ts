import type { AuditKind } from '../redis/stores/audit.js';
import type { Runtime } from '../runtime.js';
import { compact } from '../support/objects.js';
import { pageSchema, type Page, type PageOptions } from '../support/paging.js';
import { isoTime, messageOf } from '../support/text.js';
import { validate } from '../support/validate.js';
import type { Actor, AuditEntry } from './types.js';

/** What an entry says was acted on. */
export type AuditTarget = Omit<AuditEntry, 'at' | 'action' | keyof Actor>;

/** The action has happened by now, so a fault here is only logged, with the entry. */
export async function audit(
  { store, log }: Runtime,
  actor: Actor,
  [kind, action]: [AuditKind, string],
  target: AuditTarget,
): Promise<void> {
  const at = store.db.now();
  const entry: AuditEntry = compact({ at: isoTime(at), ...actor, action, ...target });
  await store.audit
    .add(kind, at, entry)
    .catch((error: unknown) =>
      log.error({ entry, error: messageOf(error) }, 'Could not write to the audit log'),
    );
}

/** Newest first. */
export function listAudit({ store }: Runtime, options: PageOptions = {}): Promise<Page<AuditEntry>> {
  return store.audit.newest(validate(pageSchema, options));
}
