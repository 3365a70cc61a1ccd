import type { Queue } from 'bullmq';
import type { Client } from '../connection/connect.js';

const JOBS_PER_STRETCH = 100;

/** The job's size in bytes and its agent are in its name, so that we can weigh and choose jobs without loading payloads. */
export const jobName = (bytes: number, agent: string): string => `${bytes} bytes from ${agent}`;

/** The name of an active job whose arrivals have been applied. `job-processor.ts` says why it is still active. */
export const EMPTIED_NAME = jobName(0, '');

export const bytesOf = (name: string | null | undefined): number => parseInt(name ?? '') || 0;

/**
 * The weight of the jobs that wait or run in one queue, whichever process added them.
 * Job ids count up and leave nearly in order, so each job is looked at only once.
 */
export class QueueWeight {
  #stretches: { lastId: number; bytes: number }[] = [];

  constructor(private readonly queue: Pick<Queue, 'toKey'>) {}

  /** The ids of the active job, unless it has been emptied, and of the first and last that wait. */
  async endsOfWork(redis: Client): Promise<number[]> {
    const waiting = this.queue.toKey('wait');
    // In one transaction, or a job that a worker took between the reads would be missed.
    const replies = await redis
      .multi()
      .lindex(this.queue.toKey('active'), -1)
      .lindex(waiting, -1)
      .lindex(waiting, 0)
      .exec();
    const ids = (replies ?? []).map(([, id]) => Number(id));
    if (ids[0] && (await redis.hget(this.queue.toKey(String(ids[0])), 'name')) === EMPTIED_NAME) ids.shift();
    return ids.filter((id) => id > 0);
  }

  async read(redis: Client): Promise<number> {
    const waiting = this.queue.toKey('wait');
    const ids = await this.endsOfWork(redis);
    const [oldest, newest] = ids.length > 0 ? [Math.min(...ids), Math.max(...ids)] : [0, 0];
    // If Redis has come back empty, its job ids have started again, and higher ones are stale.
    this.#stretches = this.#stretches.filter(({ lastId }) => lastId >= oldest && lastId <= newest);
    if (oldest === 0) return 0;

    // Jobs can pass each other, so ids may be far apart. Only those that are there are read.
    const known = this.#stretches.at(-1)?.lastId ?? 0;
    if (newest > known) {
      const waitingIds = await redis.lrange(waiting, 0, newest - known - 1);
      const unseen = [...new Set([...ids, ...waitingIds.map(Number)])].filter((id) => id > known);
      unseen.sort((a, b) => a - b);
      for (let from = 0; from < unseen.length; from += JOBS_PER_STRETCH) {
        const stretch = unseen.slice(from, from + JOBS_PER_STRETCH);
        const names = await Promise.all(
          stretch.map((id) => redis.hget(this.queue.toKey(String(id)), 'name')),
        );
        this.#stretches.push({
          lastId: stretch.at(-1) as number,
          bytes: names.reduce((sum, name) => sum + bytesOf(name), 0),
        });
      }
    }
    return this.#stretches.reduce((sum, { bytes }) => sum + bytes, 0);
  }
}
