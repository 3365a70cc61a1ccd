import { requireTask } from '../agents/task-refs.js';
import { throughOutage } from '../redis/connection/outage.js';
import { readEvents } from '../redis/stores/subjects/listing.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { Notifier } from '../support/async.js';
import { validate } from '../support/validate.js';
import type { InboxEvent } from '../tasks/events.js';
import { isFinalEvent, isOver } from '../tasks/phase.js';
import type { TaskRef } from '../tasks/records.js';
import { listenToFeed } from './feed-tail.js';
import { taskStreamSchema } from './schemas.js';
import type { TaskStreamOptions } from './types.js';

const EVENTS_PER_READ = 100;

/** One task's events from its first, each once and in order, until it has ended. It waits out an outage of Redis. */
export async function* streamTask(
  runtime: Runtime,
  ref: TaskRef,
  options: TaskStreamOptions = {},
): AsyncGenerator<InboxEvent> {
  const { subjects } = runtime.store;
  const { signal, ...rest } = options;
  const { after = 0, content } = validate(taskStreamSchema, rest);
  const { subject, about } = await requireTask(runtime, ref);
  const notifier = new Notifier();
  const stopListening = await listenToFeed(runtime, (entries, gap) => {
    if (gap || entries.some((entry) => entry.subject === subject)) notifier.notify();
  });
  const stop = new AbortController();
  const signals = signal ? [signal, runtime.closing] : [runtime.closing];
  for (const each of signals)
    each.addEventListener('abort', () => (stop.abort(), notifier.notify()), { signal: stop.signal });
  try {
    for (let seq = after; !signals.some(({ aborted }) => aborted);) {
      const head = await throughOutage(() => subjects.head(subject), stop.signal);
      if (head?.about.uid !== about.uid) return;
      if (seq >= head.seq) {
        if (!head.task || isOver(head.task)) return;
        await notifier.wait(TIMINGS.readers.keepAliveMs);
        continue;
      }
      const events = await throughOutage(
        () => readEvents(runtime.store, subject, { afterSeq: seq, limit: EVENTS_PER_READ, content }),
        stop.signal,
      );
      // Erased events are left out.
      if (events.length === 0) seq += 1;
      for (const event of events) {
        seq = event.seq;
        yield event;
        if (isFinalEvent(event.type)) return;
      }
    }
  } finally {
    stop.abort();
    stopListening();
  }
}
