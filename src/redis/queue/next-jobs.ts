import type { Job } from 'bullmq';
import type { Arrival } from '../../tasks/arrival.js';
import type { Database } from '../connection/database.js';
import type { PartitionKeys } from '../connection/keys.js';
import { Args } from '../connection/scripts.js';

/** A job that waited less than this has few behind it, if any, and looking would only add a trip. */
const BEHIND_MS = 20;

export interface NextJobs {
  arrivals: Arrival[];
  /** Takes their jobs off the queue, once they have been applied. If one stays, running it again changes nothing. */
  drop(): Promise<void>;
}

function arrivalsIn(data: string | false): Arrival[] | undefined {
  try {
    const { arrivals } = JSON.parse(data || '{}') as { arrivals?: unknown };
    return Array.isArray(arrivals) ? (arrivals as Arrival[]) : undefined;
  } catch {
    // The job then runs by itself, and fails by itself.
    return undefined;
  }
}

/**
 * The arrivals of the jobs right behind `job`, to be applied with it. Ingest batches only what comes at the
 * same moment, so a steady stream makes a job for each push, and one at a time they would never catch up.
 */
export async function nextJobs(db: Database, keys: PartitionKeys, job: Job): Promise<NextJobs> {
  const queue = `${job.queueQualifiedName}:`;
  const waiting =
    Date.now() - job.timestamp < BEHIND_MS
      ? []
      : await db.script<[id: string, addedAt: string, data: string | false][]>(
          'peekJobs',
          keys,
          new Args(queue, job.id as string),
        );

  const arrivals: Arrival[] = [];
  const taken = new Args(queue);
  for (const [id, addedAt, data] of waiting) {
    const own = arrivalsIn(data);
    // Stops at the first job of another kind, so that the order is kept.
    if (!own) break;
    arrivals.push(...own);
    taken.list([id, addedAt]);
  }
  return {
    arrivals,
    drop: async () => {
      if (arrivals.length > 0) await db.script('dropJobs', keys, taken);
    },
  };
}
