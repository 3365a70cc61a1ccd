import type { Job } from 'bullmq';
import { InboxError } from '../../support/errors.js';
import type { Arrival } from '../../tasks/arrival.js';
import type { Database } from '../connection/database.js';

/** Any job may lose one worker by chance. After this many, its arrivals are applied one by one. */
const STALLS_FOR_SUSPICION = 2;
/** An arrival is set aside once this many workers have died while they applied it alone. */
const MAX_DEATHS = 3;

export const isSuspect = (job: Job): boolean => job.stalledCounter >= STALLS_FOR_SUSPICION;

const hashOf = (job: Job): string => `${job.queueQualifiedName}:${job.id}`;
const fieldOf = (arrival: Arrival): string => `deaths:${arrival?.id}`;

/** Finds the arrival that kills its workers. Each try is counted in the job's hash first, and struck out if it ends. */
export class Suspects {
  /** The arrivals that this process has counted, so that a retry after an outage is no further death. */
  readonly #deaths = new Map<string, number>();
  #last: Promise<unknown> = Promise.resolve();

  constructor(private readonly db: Database) {}

  /** Runs `apply`, or `setAside` if the arrival has killed too often. One at a time, so that no other takes the blame. */
  try<T>(
    job: Job,
    arrival: Arrival,
    apply: () => Promise<T>,
    setAside: (error: Error) => Promise<T>,
  ): Promise<T> {
    const [key, field] = [hashOf(job), fieldOf(arrival)];
    const run = async (): Promise<T> => {
      const deaths =
        this.#deaths.get(field) ?? (await this.db.use((redis) => redis.hincrby(key, field, 1))) - 1;
      this.#deaths.set(field, deaths);
      // The count stays, in case another arrival of this job kills the worker too.
      if (deaths >= MAX_DEATHS) {
        this.#deaths.delete(field);
        return setAside(new InboxError('internal', `${MAX_DEATHS} workers died while they applied this`));
      }
      const result = await apply();
      await this.db.use((redis) => redis.hdel(key, field));
      this.#deaths.delete(field);
      return result;
    };
    const running = this.#last.then(run, run);
    this.#last = running;
    return running;
  }

  /** Lets arrivals that have been set aside start afresh, should an operator retry their job. */
  async forget(job: Job, arrivals: Arrival[]): Promise<void> {
    await this.db.use((redis) => redis.hdel(hashOf(job), ...arrivals.map(fieldOf)));
  }
}
