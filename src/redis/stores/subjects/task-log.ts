// A task's log has an entry for each push, so it leaves out the fields' names and what all its entries share.
import { compact } from '../../../support/objects.js';
import { isoTime } from '../../../support/text.js';
import { taskOf } from '../../../tasks/arrival.js';
import type { NotificationRecord } from '../../../tasks/records.js';

/** After the time. Part of the stored format. */
const FIELDS = ['id', 'source', 'verdict', 'kind', 'webhookId', 'state', 'reason', 'update'] as const;
/** What nearly all entries of a long task have. A 0 stands for it. */
const USUAL: Record<string, string | undefined> = { source: 'push', verdict: 'applied', kind: 'artifact' };

export function encodeLogEntry(notification: NotificationRecord): string {
  const values = FIELDS.map((name) => {
    const value = notification[name];
    return value !== undefined && value === USUAL[name] ? 0 : value;
  });
  while (values.at(-1) === undefined) values.pop();
  return JSON.stringify([Date.parse(notification.at), ...values]);
}

export function decodeLogEntry(subject: string, json: string): NotificationRecord {
  const [at, ...values] = JSON.parse(json) as [number, ...unknown[]];
  const fields = Object.fromEntries(
    FIELDS.map((name, index) => [name, values[index] === 0 ? USUAL[name] : (values[index] ?? undefined)]),
  );
  return compact({ id: fields.id, at: isoTime(at), ...taskOf(subject), ...fields }) as NotificationRecord;
}
