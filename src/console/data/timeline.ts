import type { InboxEvent } from '../../tasks/events.js';
import type { NotificationRecord, SentRequest } from '../../tasks/records.js';

export type Entry = { id: string; at: string } & (
  | { kind: 'request'; request: SentRequest }
  | { kind: 'notification'; notification: NotificationRecord }
  | { kind: 'event'; event: InboxEvent; cause?: NotificationRecord }
);

const arrivalOf = ({ at, source }: InboxEvent | NotificationRecord): string => `${at} ${source}`;

/**
 * Merges what we sent, what arrived and the events, oldest first. An arrival that made events shares the entry of
 * the first of them. Events keep their own order, whatever the clocks of the processes that took them.
 */
export function buildTimeline(
  requests: SentRequest[],
  notifications: NotificationRecord[],
  events: InboxEvent[],
): Entry[] {
  const applied = Map.groupBy(
    notifications.filter(({ verdict }) => verdict === 'applied'),
    arrivalOf,
  );
  const caused = events.map((event) => ({ event, cause: applied.get(arrivalOf(event))?.shift() }));
  const causes = new Set(caused.map(({ cause }) => cause));
  const others = [
    ...requests.map((request): Entry => {
      return { kind: 'request', id: `request ${request.messageId}`, at: request.createdAt, request };
    }),
    ...notifications
      .filter((notification) => !causes.has(notification))
      .map((notification): Entry => {
        return { kind: 'notification', id: notification.id, at: notification.at, notification };
      }),
  ].sort((a, b) => Date.parse(a.at) - Date.parse(b.at));

  const entries: Entry[] = [];
  const precedes = (other: Entry | undefined, at: string): boolean =>
    other !== undefined && (other.kind === 'request' ? other.at <= at : other.at < at);
  for (const { event, cause } of caused) {
    while (precedes(others[0], event.at)) entries.push(others.shift() as Entry);
    entries.push({ kind: 'event', id: event.id, at: event.at, event, cause });
  }
  return entries.concat(others);
}
