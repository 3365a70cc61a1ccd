import type { Job } from 'bullmq';
import { presentArrivals } from '../../migrations/on-read.js';
import { TIMINGS } from '../../scheduling/timings.js';
import { groupBy } from '../../support/objects.js';
import type { Arrival } from '../../tasks/arrival.js';
import type { Database } from '../connection/database.js';
import type { PartitionKeys } from '../connection/keys.js';
import { Args } from '../connection/scripts.js';
import { bytesOf, EMPTIED_NAME } from './weight.js';

/** An agent with no more than this waiting is quiet, and need not wait for the others' jobs. */
const QUIET_BYTES = 16_384;

export type WaitingJob = [id: string, addedAt: string, name: string, data: string | false];

export interface NextJobs {
  /** The arrivals of the active job and of the others, to be applied in turn: first those of the quiet agents. */
  batches: Arrival[][];
  bytes: number;
  /** The ids of the waiting jobs that are in these batches. */
  ids: string[];
  /** Takes the waiting jobs off the queue, once they have been applied. If one stays, running it again changes nothing. */
  drop(options: { emptiesActive: boolean }): Promise<void>;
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

function inBatches(jobs: { arrivals: Arrival[]; bytes: number }[]): Arrival[][] {
  const byAgent = new Map<string, number>();
  for (const { arrivals, bytes } of jobs)
    for (const agent of new Set(arrivals.map((arrival) => arrival?.agent)))
      byAgent.set(agent, (byAgent.get(agent) ?? 0) + bytes);
  const all = jobs.flatMap(({ arrivals }) => arrivals);
  const batches = groupBy(all, (arrival) => (byAgent.get(arrival?.agent) as number) <= QUIET_BYTES);
  return [true, false].map((isQuiet) => batches.get(isQuiet) ?? []).filter(({ length }) => length > 0);
}

/** The arguments with which `peek-jobs.lua` finds the jobs to apply together with `job`, of about `room` bytes in all. */
export function peekArgs(job: Job, room: number): Args {
  return new Args(
    `${job.queueQualifiedName}:`,
    job.id as string,
    job.token as string,
    job.name,
    room,
    QUIET_BYTES,
  );
}

/**
 * Reads the jobs that wait behind `job`. Ingest batches only what comes at the same moment, so a steady stream
 * makes a job for each push, and one at a time they would never catch up.
 */
export async function peekJobs(
  db: Database,
  keys: PartitionKeys,
  job: Job<{ arrivals: Arrival[] }>,
  room: number,
): Promise<WaitingJob[]> {
  // An active job that has been emptied is here only for the waiting ones, so it always reads them.
  const isAlone = job.data.arrivals.length > 0 && Date.now() - job.timestamp < TIMINGS.apply.behindMs;
  return isAlone ? [] : db.script('peekJobs', keys, peekArgs(job, room));
}

export function nextJobs(
  db: Database,
  keys: PartitionKeys,
  job: Job<{ arrivals: Arrival[] }>,
  waiting: WaitingJob[],
): NextJobs {
  const queue = `${job.queueQualifiedName}:`;
  const jobs = [{ arrivals: presentArrivals(job.name, job.data.arrivals), bytes: bytesOf(job.name) }];
  const taken: [id: string, addedAt: string][] = [];
  for (const [id, addedAt, name, data] of waiting) {
    const arrivals = arrivalsIn(data);
    // Stops at a job that cannot be read, so that the order is kept.
    if (!arrivals) break;
    jobs.push({ arrivals, bytes: bytesOf(name) });
    taken.push([id, addedAt]);
  }
  return {
    batches: inBatches(jobs),
    bytes: jobs.reduce((sum, { bytes }) => sum + bytes, 0),
    ids: taken.map(([id]) => id),
    drop: async ({ emptiesActive }) => {
      const empties = emptiesActive && job.data.arrivals.length > 0;
      if (!empties && taken.length === 0) return;
      const args = new Args(queue, empties ? (job.id as string) : '', String(job.timestamp), EMPTIED_NAME);
      for (const each of taken) args.list(each);
      await db.script('dropJobs', keys, args);
      if (empties) Object.assign(job, { name: EMPTIED_NAME, data: { arrivals: [] } });
    },
  };
}
