import type { Inbox } from '../library/inbox.js';
import { everyItem } from '../support/paging.js';
import type { InboxEvent } from '../tasks/events.js';
import type { Outcome } from '../tasks/outcomes.js';
import type { RequestRecord } from '../tasks/records.js';

/** Waits for a request's outcome, and shows each of the task's events since the request as it happens. */
export async function follow(
  inbox: Inbox,
  request: RequestRecord,
  show: (event: InboxEvent) => void,
  timeoutMs?: number,
): Promise<Outcome> {
  const { agent, taskId, inReplyTo } = request;
  // Without a task yet, there is no progress to show.
  if (taskId === undefined || request.status === 'failed') return inbox.outcome(request, { timeoutMs });
  let answered = inReplyTo === undefined;
  let lastSeq = 0;
  const take = (event: InboxEvent): void => {
    if (event.seq <= lastSeq) return;
    lastSeq = event.seq;
    if (answered) show(event);
    answered ||= event.id === inReplyTo;
  };
  const catchUp = async (): Promise<void> => {
    if (!(await inbox.tasks.get(request, { content: false }))) return;
    for await (const event of everyItem((cursor) => inbox.tasks.events(request, { cursor }))) take(event);
  };

  const done = new AbortController();
  const live = (async () => {
    for await (const { event } of inbox.events.stream({ agent, taskId, signal: done.signal })) {
      if (event) take(event);
      else await catchUp();
    }
    // Progress is only displayed, so a fault here must not end the wait.
  })().catch(() => undefined);
  try {
    return await inbox.outcome(request, { timeoutMs });
  } finally {
    done.abort();
    await live;
    await catchUp();
  }
}
