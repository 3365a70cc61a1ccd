// A task's log has an entry for each push, so it leaves out the fields' names and what all its entries share.
import { compact } from '../../../support/objects.js';
import { isoTime, truncate } from '../../../support/text.js';
import { taskOf } from '../../../tasks/arrival.js';
import type { NotificationRecord } from '../../../tasks/records.js';

/** After the time. Part of the stored format. */
const FIELDS = ['id', 'source', 'verdict', 'kind', 'webhookId', 'state', 'reason', 'update'] as const;
/** What nearly all entries of a long task have. A 0 stands for it. */
const USUAL: Record<string, string | undefined> = { source: 'push', verdict: 'applied', kind: 'artifact' };
const MAX_QUARANTINED_BYTES = 16_384;

function shortened(update: unknown): unknown {
  const json = JSON.stringify(update);
  return json.length > MAX_QUARANTINED_BYTES ? truncate(json, MAX_QUARANTINED_BYTES) : update;
}

export function encodeLogEntry(notification: NotificationRecord): string {
  const values = FIELDS.map((name) => {
    const value = notification[name];
    if (value === undefined) return undefined;
    return name === 'update' ? shortened(value) : value === USUAL[name] ? 0 : value;
  });
  while (values.at(-1) === undefined) values.pop();
  return JSON.stringify([Date.parse(notification.at), ...values]);
}

export function decodeLogEntry(subject: string, json: string): NotificationRecord {
  const entry = JSON.parse(json) as NotificationRecord | [number, ...unknown[]];
  // Format 1 stored the whole record.
  if (!Array.isArray(entry)) return entry;
  const fields = Object.fromEntries(
    FIELDS.map((name, index) => [
      name,
      entry[index + 1] === 0 ? USUAL[name] : (entry[index + 1] ?? undefined),
    ]),
  );
  return compact({
    id: fields.id,
    at: isoTime(entry[0]),
    ...taskOf(subject),
    ...fields,
  }) as NotificationRecord;
}
