import { isObject } from '../../support/objects.js';
import type { Arrival } from '../../tasks/arrival.js';
import type { Database } from '../connection/database.js';

function arrivalsIn(data: string): Arrival[] {
  try {
    const { arrivals } = JSON.parse(data) as { arrivals?: unknown };
    return Array.isArray(arrivals) ? (arrivals.filter(isObject) as unknown as Arrival[]) : [];
  } catch {
    // Nothing says whose a job is that cannot be read. Retention drops it.
    return [];
  }
}

/** Leaves in each job that could not be applied only the arrivals that `keep` gives back. An empty job is deleted. */
export async function filterFailedJobs(
  db: Database,
  keep: (arrivals: Arrival[]) => Promise<Arrival[]>,
): Promise<void> {
  for (const keys of db.partitions) {
    const queue = `${keys.queuePrefix}:apply:`;
    for (const id of await db.use((redis) => redis.zrange(`${queue}failed`, 0, '-1'))) {
      const job = queue + id;
      for (let data; (data = await db.use((redis) => redis.hget(job, 'data')));) {
        const arrivals = arrivalsIn(data);
        const kept = await keep(arrivals);
        if (kept.length === arrivals.length) break;
        // Removing comes first, which lets this run on a Redis that is full. An error may quote the content.
        const commands =
          kept.length > 0
            ? [
                ['HDEL', job, 'stacktrace', 'failedReason'],
                ['HSET', job, 'data', JSON.stringify({ arrivals: kept })],
              ]
            : [
                ['ZREM', `${queue}failed`, id],
                ['UNLINK', job, `${job}:logs`],
              ];
        if (await db.write(keys, commands, [[job, 'data', data]])) break;
      }
    }
  }
}
