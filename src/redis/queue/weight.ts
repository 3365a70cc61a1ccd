import type { Queue } from 'bullmq';
import type { Client } from '../connection/connect.js';

const JOBS_PER_STRETCH = 100;

/** The job's size in bytes and its agent are in its name, so that we can weigh and choose jobs without loading payloads. */
export const jobName = (bytes: number, agent: string): string => `${bytes} bytes from ${agent}`;

export const bytesOf = (name: string | null | undefined): number => parseInt(name ?? '') || 0;

/**
 * The weight of the jobs that wait or run in one queue, whichever process added them.
 * Job ids count up and leave nearly in order, so each job is looked at only once.
 */
export class QueueWeight {
  #stretches: { lastId: number; bytes: number }[] = [];

  constructor(private readonly queue: Pick<Queue, 'toKey'>) {}

  async read(redis: Client): Promise<number> {
    const waiting = this.queue.toKey('wait');
    // In one transaction, or a job that a worker took between the looks would be missed.
    const replies = await redis
      .multi()
      .lindex(this.queue.toKey('active'), -1)
      .lindex(waiting, -1)
      .lindex(waiting, 0)
      .exec();
    const ids = (replies ?? []).map(([, id]) => Number(id)).filter((id) => id > 0);
    const [oldest, newest] = ids.length > 0 ? [Math.min(...ids), Math.max(...ids)] : [0, 0];
    // If Redis has come back empty, its job ids have started again, and higher ones are stale.
    this.#stretches = this.#stretches.filter(({ lastId }) => lastId >= oldest && lastId <= newest);
    if (oldest === 0) return 0;

    for (let from = (this.#stretches.at(-1)?.lastId ?? oldest - 1) + 1; from <= newest;) {
      const length = Math.min(JOBS_PER_STRETCH, newest - from + 1);
      const keys = Array.from({ length }, (_, index) => this.queue.toKey(String(from + index)));
      const names = await Promise.all(keys.map((key) => redis.hget(key, 'name')));
      const bytes = names.reduce((sum, name) => sum + bytesOf(name), 0);
      from += length;
      this.#stretches.push({ lastId: from - 1, bytes });
    }
    return this.#stretches.reduce((sum, { bytes }) => sum + bytes, 0);
  }
}
