import { z } from 'zod';
import { lineIdSchema } from '../redis/stores/journal.js';
import type { LogPosition } from '../redis/stores/notifications/log.js';
import type { Runtime } from '../runtime.js';
import { decodeCursor, encodeCursor, limitOf, type Page } from '../support/paging.js';
import { validate } from '../support/validate.js';
import { taskSubject } from '../tasks/arrival.js';
import type { NotificationRecord } from '../tasks/records.js';
import { notificationFilterSchema } from './schemas.js';
import type { NotificationFilter } from './types.js';

/** How much of the shared log is searched beside a task's own. */
const RECENT_ENTRIES = 500;

const positionSchema = z.array(lineIdSchema.nullable());

export async function listNotifications(
  { store }: Runtime,
  filter: NotificationFilter = {},
): Promise<Page<NotificationRecord>> {
  const { agent, taskId, verdict, source = 'push', ...options } = validate(notificationFilterSchema, filter);
  const limit = limitOf(options);
  const wanted = Object.entries({ agent, taskId, verdict, source: source === 'all' ? undefined : source });
  const matches = (entry: NotificationRecord): boolean =>
    wanted.every(
      ([field, value]) => value === undefined || entry[field as keyof NotificationRecord] === value,
    );

  if (agent !== undefined && taskId !== undefined) {
    const own = await store.subjects.log(taskSubject(agent, taskId));
    // Pushes that never reached the task, or came after it was erased, are only in the shared log.
    const ids = new Set(own.map(({ id }) => id));
    let examined = 0;
    for await (const [entry] of store.notifications.recent()) {
      if (matches(entry) && !ids.has(entry.id)) own.push(entry);
      if ((examined += 1) === RECENT_ENTRIES) break;
    }
    const all = own.filter(matches).sort((a, b) => b.at.localeCompare(a.at));
    const after = decodeCursor(z.string(), options.cursor);
    const rest =
      after === undefined ? all : all.slice(all.findIndex(({ id }) => id === after) + 1 || all.length);
    return {
      items: rest.slice(0, limit),
      nextCursor: rest.length > limit ? encodeCursor(rest[limit - 1]?.id) : null,
    };
  }

  const items: NotificationRecord[] = [];
  let last: LogPosition = [];
  for await (const [entry, position] of store.notifications.recent(
    decodeCursor(positionSchema, options.cursor),
  )) {
    if (!matches(entry)) continue;
    if (items.length === limit) return { items, nextCursor: encodeCursor(last) };
    items.push(entry);
    last = position;
  }
  return { items, nextCursor: null };
}
