import { z } from 'zod';
import { withGroup } from '../groups/read.js';
import { lineIdSchema } from '../redis/stores/journal.js';
import { advance, type FeedEntry } from '../redis/stores/subjects/feed.js';
import { readEvent } from '../redis/stores/subjects/listing.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { Notifier, sleep } from '../support/async.js';
import { InboxError } from '../support/errors.js';
import { decodeCursor, encodeCursor } from '../support/paging.js';
import { validate } from '../support/validate.js';
import { agentOf, taskSubject } from '../tasks/arrival.js';
import { hasAllLabels, splitLabel } from '../tasks/head.js';
import { listenToFeed } from './feed-tail.js';
import { streamFilterSchema } from './schemas.js';
import type { StreamItem, StreamOptions } from './types.js';

const EVENTS_PER_READ = 10;
/** A reader that is further behind than this reads the feed itself. */
const MAX_WAITING = 1000;

async function* itemsFor(
  runtime: Runtime,
  entries: FeedEntry[],
  labels: [key: string, value: string][],
  content?: boolean,
): AsyncGenerator<StreamItem> {
  const read = async ({ subject, seq, position }: FeedEntry): Promise<StreamItem[]> => {
    const cursor = encodeCursor(position);
    try {
      // The head spares reading the content of a task that is not wanted.
      const head = labels.length > 0 ? await runtime.store.subjects.head(subject) : undefined;
      if (head?.task && !hasAllLabels(head.about.labels, labels)) return [];
      const event = await withGroup(
        runtime,
        await readEvent(runtime.store, { subject, seq }, content),
        content,
      );
      return event && hasAllLabels(event.labels, labels) ? [{ cursor, event }] : [];
    } catch (error) {
      // A reader that resumes must get past a task whose object is lost.
      if ((error as InboxError).code === 'archive_damaged') return [{ cursor, gap: true }];
      throw error;
    }
  };
  for (let from = 0; from < entries.length; from += EVENTS_PER_READ)
    yield* (await Promise.all(entries.slice(from, from + EVENTS_PER_READ).map(read))).flat();
}

/** Reads events only as fast as the caller takes them, so nothing piles up for a slow one. */
export async function* streamEvents(
  runtime: Runtime,
  options: StreamOptions = {},
): AsyncGenerator<StreamItem> {
  const { store, closing } = runtime;
  const { db, feed } = store;
  const { signal, ...filter } = options;
  const { agent, taskId, label = [], cursor, content } = validate(streamFilterSchema, filter);
  const labels = label.map(splitLabel);
  const matches = ({ subject }: FeedEntry): boolean => {
    const owner = agentOf(subject);
    return owner === (agent ?? owner) && (taskId === undefined || subject === taskSubject(owner, taskId));
  };
  let position =
    decodeCursor(z.array(lineIdSchema).length(db.partitions.length), cursor) ?? (await feed.end());

  const notifier = new Notifier();
  /** Undefined while this reader is behind the shared one. */
  let waiting: FeedEntry[] | undefined;
  const stopListening = await listenToFeed(runtime, (entries, gap) => {
    const wanted = entries.filter(matches);
    waiting = gap || !waiting || waiting.length > MAX_WAITING ? undefined : waiting.concat(wanted);
    if (gap || wanted.length > 0) notifier.notify();
  });
  for (const each of [signal, closing]) each?.addEventListener('abort', notifier.notify);
  try {
    yield { cursor: encodeCursor(position) };
    while (!signal?.aborted && !closing.aborted) {
      if (!db.isConnected) {
        await sleep(TIMINGS.runner.wait.maxMs);
      } else if (!waiting) {
        waiting = [];
        const { entries, gap, hasMore } = await feed.after(position);
        if (hasMore) waiting = undefined;
        if (gap) yield { cursor: encodeCursor(position), gap };
        yield* itemsFor(runtime, entries.filter(matches), labels, content);
        position = entries.at(-1)?.position ?? position;
      } else if (waiting.length > 0) {
        const fresh: FeedEntry[] = [];
        for (const entry of waiting.splice(0)) {
          const next = advance(position, entry);
          if (next) fresh.push({ ...entry, position: (position = next) });
        }
        yield* itemsFor(runtime, fresh, labels, content);
      } else {
        await notifier.wait(TIMINGS.readers.pollMs);
      }
    }
  } finally {
    for (const each of [signal, closing]) each?.removeEventListener('abort', notifier.notify);
    stopListening();
  }
}
