// A task's log has an entry for each push, so it leaves out the fields' names and what all its entries share.
import { compact } from '../../../support/objects.js';
import { isoTime } from '../../../support/text.js';
import { taskOf } from '../../../tasks/arrival.js';
import type { NotificationRecord } from '../../../tasks/records.js';

/** What nearly all entries of a long task have. A 0 stands for it. */
const USUAL = { source: 'push', verdict: 'applied', kind: 'artifact' };

const unlessUsual = (value: string | undefined, usual: string): string | 0 | undefined =>
  value === usual ? 0 : value;
const orUsual = (value: unknown, usual: string): unknown => (value === 0 ? usual : value);

/** The order of the values is part of the stored format. */
export function encodeLogEntry(notification: NotificationRecord): string {
  const { at, id, source, verdict, kind, webhookId, state, reason, update } = notification;
  const values = [
    Date.parse(at),
    id,
    unlessUsual(source, USUAL.source),
    unlessUsual(verdict, USUAL.verdict),
    unlessUsual(kind, USUAL.kind),
    webhookId,
    state,
    reason,
    update,
  ];
  while (values.at(-1) === undefined) values.pop();
  return JSON.stringify(values);
}

export function decodeLogEntry(subject: string, json: string): NotificationRecord {
  const values = (JSON.parse(json) as unknown[]).map((value) => value ?? undefined);
  const [at, id, source, verdict, kind, webhookId, state, reason, update] = values;
  return compact({
    id,
    at: isoTime(at as number),
    ...taskOf(subject),
    source: orUsual(source, USUAL.source),
    verdict: orUsual(verdict, USUAL.verdict),
    kind: orUsual(kind, USUAL.kind),
    webhookId,
    state,
    reason,
    update,
  }) as NotificationRecord;
}
