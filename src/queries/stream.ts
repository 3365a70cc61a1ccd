import { z } from 'zod';
import { streamIdSchema } from '../redis/stores/indexes.js';
import type { Runtime } from '../runtime.js';
import { sleep } from '../support/async.js';
import { InboxError } from '../support/errors.js';
import { Bell } from '../support/loop.js';
import { decodeCursor, encodeCursor } from '../support/paging.js';
import { validate } from '../support/validate.js';
import { agentOf, taskSubject } from '../tasks/arrival.js';
import { streamFilterSchema } from './schemas.js';
import type { StreamItem, StreamOptions } from './types.js';

const EVENTS_PER_READ = 10;

/** Reads from Redis only as fast as the caller takes, so nothing piles up for a slow one. */
export async function* streamEvents(
  runtime: Runtime,
  options: StreamOptions = {},
): AsyncGenerator<StreamItem> {
  const { db, feed, deliveries, subjects } = runtime.store;
  const { signal, ...filter } = options;
  const { agent, taskId, cursor, content } = validate(streamFilterSchema, filter);
  const matches = (subject: string): boolean => {
    const owner = agentOf(subject);
    return owner === (agent ?? owner) && (taskId === undefined || subject === taskSubject(owner, taskId));
  };

  let position =
    decodeCursor(z.array(streamIdSchema).length(db.partitions.length), cursor) ?? (await feed.end());
  const bell = new Bell();
  const unsubscribes = db.partitions.map((keys) => deliveries.onEvents(keys, bell.ring));
  signal?.addEventListener('abort', bell.ring);
  try {
    yield { cursor: encodeCursor(position) };
    while (!signal?.aborted && !runtime.closing.aborted) {
      if (!db.isConnected) {
        await sleep(250);
        continue;
      }
      const { entries, gap } = await feed.after(position);
      if (gap) yield { cursor: encodeCursor(position), gap };
      const wanted = entries.filter(({ subject }) => matches(subject));
      while (wanted.length > 0) {
        const batch = wanted.splice(0, EVENTS_PER_READ);
        const events = await Promise.all(
          batch.map(({ subject, seq }) =>
            // A reader that resumes must get past a task whose object is lost.
            subjects
              .event(subject, seq, content)
              .catch((error: InboxError) =>
                error.code === 'archive_damaged' ? ('lost' as const) : Promise.reject(error),
              ),
          ),
        );
        for (const [index, event] of events.entries()) {
          const at = encodeCursor(batch[index]?.position);
          if (event) yield event === 'lost' ? { cursor: at, gap: true } : { cursor: at, event };
        }
      }
      position = entries.at(-1)?.position ?? position;
      if (entries.length === 0) await bell.wait(1000);
    }
  } finally {
    signal?.removeEventListener('abort', bell.ring);
    for (const unsubscribe of unsubscribes) unsubscribe();
  }
}
