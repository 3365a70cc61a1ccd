// A task's events as lists and streams show them. Subscribers get theirs from `Subjects.hydrate`.
import type { Store } from '../../store.js';
import { MAX_PAGE_BYTES } from '../../../support/paging.js';
import { carriesTask, type InboxEvent } from '../../../tasks/events.js';
import type { Head, StoredEvent } from '../../../tasks/head.js';
import { isFinalEvent } from '../../../tasks/phase.js';
import { toEvent, toTaskRecord, withoutContent } from '../../../tasks/views.js';

/** Whether the task has asked again or ended since this event. An ending itself is never past. */
const isPast = ({ task }: Head, { type, seq }: StoredEvent): boolean =>
  seq < (task?.stopSeq ?? 0) && !isFinalEvent(type);

/**
 * Up to `limit` events after `afterSeq`; fewer if they are large. The `task` of a past event has no history and no
 * artifacts. Both grow with each turn, so a copy in every question would make a conversation cost its length squared.
 */
export function readEvents(
  { subjects, contents }: Store,
  subject: string,
  { afterSeq, limit, content = true }: { afterSeq: number; limit: number; content?: boolean },
): Promise<InboxEvent[]> {
  return subjects.reading(subject, async (stored) => {
    const { head } = stored;
    if (!head) return [];
    const events = await contents.events(stored, afterSeq, limit);
    const fill = content ? await contents.filler(stored, events) : withoutContent;
    const needsWhole = (event: StoredEvent): boolean => carriesTask(event.type) && !isPast(head, event);
    const whole = events.some(needsWhole) ? await subjects.readTask(subject, content) : stored;
    // It has been erased meanwhile.
    if (!whole.head) return [];
    const task = toTaskRecord(whole.head, whole);
    const brief = toTaskRecord(whole.head, { artifacts: new Map(), parts: new Map(), history: [] });

    const page: InboxEvent[] = [];
    let bytes = 0;
    for (const event of events) {
      if (bytes > MAX_PAGE_BYTES) break;
      const filled = fill(event);
      if (!event.erased) page.push(toEvent(head.about, filled, needsWhole(event) ? task : brief));
      if (event.partsIn) bytes += JSON.stringify(filled).length;
      if (carriesTask(event.type)) bytes += (needsWhole(event) ? whole : stored).bytes;
    }
    return page;
  });
}

export async function readEvent(
  store: Store,
  { subject, seq }: { subject: string; seq: number },
  content?: boolean,
): Promise<InboxEvent | undefined> {
  return (await readEvents(store, subject, { afterSeq: seq - 1, limit: 1, content }))[0];
}
