import type { InboxEvent } from '../../tasks/events.js';
import type { NotificationRecord, SentRequest } from '../../tasks/records.js';
import type { TaskStory } from './task-story.js';

export type Entry = { id: string; at: string } & (
  | { kind: 'request'; request: SentRequest }
  | { kind: 'notification'; notification: NotificationRecord; repeats?: number }
  | { kind: 'cancel'; error?: string }
  /** With `last`, it stands for a run of an artifact's chunks. */
  | { kind: 'event'; event: InboxEvent; last?: InboxEvent; cause?: NotificationRecord; sharesCause: boolean }
);

const arrivalOf = ({ at, source }: InboxEvent | NotificationRecord): string => `${at} ${source}`;

function precedes(entry: Entry, event: InboxEvent): boolean {
  if (entry.kind !== 'notification') return entry.at <= event.at;
  // A first push races the response. If it lost, it belongs after what it repeats, though it was received before.
  return entry.at < event.at && !(event.seq === 1 && entry.notification.verdict === 'duplicate');
}

const isIdlePoll = (entry: Entry | undefined): entry is Extract<Entry, { kind: 'notification' }> =>
  entry?.kind === 'notification' &&
  entry.notification.source === 'poll' &&
  entry.notification.verdict === 'duplicate';

const artifactIn = (entry: Entry | undefined): string | undefined =>
  entry?.kind === 'event' && entry.event.type === 'artifact.updated'
    ? entry.event.artifact.artifactId
    : undefined;

/** A quiet task is polled again and again, and a result comes in many chunks. One entry stands for each such run. */
function foldRuns(entries: Entry[]): Entry[] {
  const folded: Entry[] = [];
  for (const entry of entries) {
    const last = folded.at(-1);
    const isSameArtifact = artifactIn(entry) !== undefined && artifactIn(entry) === artifactIn(last);
    if (isIdlePoll(entry) && isIdlePoll(last))
      folded[folded.length - 1] = { ...entry, repeats: (last.repeats ?? 1) + 1 };
    else if (isSameArtifact && last?.kind === 'event' && entry.kind === 'event') last.last = entry.event;
    else folded.push(entry);
  }
  return folded;
}

/**
 * Merges what we sent, what arrived and the events, oldest first. An arrival that made events shares the entry of
 * the first of them. Events keep their own order, whatever the clocks of the processes that took them.
 */
export function buildTimeline({ task, requests, notifications, events: log }: TaskStory): Entry[] {
  const events = log.items;
  const applied = Map.groupBy(
    notifications.filter(({ verdict }) => verdict === 'applied'),
    arrivalOf,
  );
  const caused = events.map((event) => ({ event, cause: applied.get(arrivalOf(event))?.shift() }));
  const causes = new Set(caused.map(({ cause }) => cause));
  const others: Entry[] = [
    ...(task.cancelRequest ? [{ kind: 'cancel' as const, id: 'cancel', ...task.cancelRequest }] : []),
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
  for (const [index, { event, cause }] of caused.entries()) {
    while (others[0] && precedes(others[0], event)) entries.push(others.shift() as Entry);
    const previous = events[index - 1];
    const sharesCause = !cause && previous !== undefined && arrivalOf(previous) === arrivalOf(event);
    entries.push({ kind: 'event', id: event.id, at: event.at, event, cause, sharesCause });
  }
  return foldRuns(entries.concat(others));
}
