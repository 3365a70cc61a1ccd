// BullMQ runs about 45 commands to hand a job to a worker and to finish it. So a worker that has a job keeps it active
// for a while, which keeps the partition its own, and applies the jobs that come meanwhile straight from the queue.
import { WaitingError, type Job, type Queue } from 'bullmq';
import { TIMINGS } from '../../scheduling/timings.js';
import type { Arrival } from '../../tasks/arrival.js';
import type { Database } from '../connection/database.js';
import type { PartitionKeys } from '../connection/keys.js';
import { isPassing, throughOutage } from '../connection/outage.js';
import { TooLargeForRedisError } from '../connection/size-limit.js';
import type { Sweep } from '../stores/schedule/schedule.js';
import { BatchSizer } from './batch-sizer.js';
import { JobWatch } from './job-watch.js';
import { nextJobs, peekArgs, peekJobs, type WaitingJob } from './next-jobs.js';
import { isSuspect, type Suspects } from './suspects.js';

/** A batch of arrivals, or the order to ask agents about their open tasks (one agent's, or all). */
export type JobData = { arrivals: Arrival[] } | { sweep: Sweep };

type ArrivalsJob = Job<{ arrivals: Arrival[] }>;

/** An arrival that cannot be applied, and why. */
export interface Fault {
  arrival: Arrival;
  error: unknown;
}

/** What is done with a partition's jobs. Each is run again for as long as it fails for want of Redis. */
export interface Applier {
  /** Resolves to the arrivals that cannot be applied. */
  apply(keys: PartitionKeys, arrivals: Arrival[]): Promise<Fault[]>;
  /** Reports an arrival that is not tried again. */
  setAside(keys: PartitionKeys, fault: Fault): Promise<void>;
  sweep(keys: PartitionKeys, sweep: Sweep): Promise<void>;
  /** Whether Redis has the memory to apply so much at once. */
  hasRoom(bytes: number): Promise<boolean>;
}

interface Surroundings {
  applier: Applier;
  suspects: Suspects;
  closing: AbortSignal;
  onError: (error: unknown) => void;
}

/** What one worker does with the jobs of one partition. */
export class JobProcessor {
  /** It has applied its job, and keeps it active for the sake of the next ones. */
  isStaying = false;
  readonly #sizer = new BatchSizer();
  readonly #watch: JobWatch;

  constructor(
    private readonly db: Database,
    private readonly keys: PartitionKeys,
    queue: Pick<Queue, 'toKey'>,
    private readonly surroundings: Surroundings,
  ) {
    this.#watch = new JobWatch(db, keys, queue.toKey('wait'));
    surroundings.closing.addEventListener('abort', () => this.#watch.close());
  }

  async process(job: Job<JobData>): Promise<void> {
    const { data } = job;
    if ('sweep' in data) return this.#retry(() => this.surroundings.applier.sweep(this.keys, data.sweep));
    await this.#retry(() => this.#applyNext(job as ArrivalsJob));
    if (isSuspect(job)) return;
    this.isStaying = true;
    await this.#stay(job as ArrivalsJob).finally(() => (this.isStaying = false));
  }

  async #stay(job: ArrivalsJob): Promise<void> {
    const { stayMs, stayIdleMs } = TIMINGS.apply;
    for (const end = this.db.now() + stayMs; this.db.now() < end && !this.surroundings.closing.aborted;) {
      const found = await this.#watch.next(stayIdleMs, peekArgs(job, await this.#retry(() => this.#room())));
      if (!found) return;
      // After an outage, the queue may no longer be as it was read.
      const unused = [found.waiting];
      const applied = await this.#retry(() => this.#applyNext(job, unused.pop()));
      // A sweep, or a job that is too large for a batch, has to become the active job itself.
      if (!applied.includes(found.oldest)) return;
    }
  }

  #room(): Promise<number> {
    return this.#sizer.next((bytes) => this.surroundings.applier.hasRoom(bytes));
  }

  /** Retries in place: BullMQ's own retries go to the back of the queue, which would reorder pushes. */
  #retry<T>(work: () => Promise<T>): Promise<T> {
    const { closing, onError } = this.surroundings;
    return throughOutage(work, closing, onError).catch((error: unknown) => {
      // Leaves the job active, so that it stalls and goes to the next worker first.
      throw isPassing(error) ? new WaitingError() : error;
    });
  }

  /** Applies what the job still holds, together with waiting jobs. Resolves to the ids of the waiting ones. */
  async #applyNext(job: ArrivalsJob, waiting?: WaitingJob[]): Promise<string[]> {
    const { db, keys } = this;
    const next = nextJobs(db, keys, job, waiting ?? (await peekJobs(db, keys, job, await this.#room())));
    const startedAt = performance.now();
    // A job goes only once the replicas have its effects. Else a failover could keep its removal and lose those.
    const faults = await db.replicas.confirm(keys, async () => {
      const found = await this.#apply(job, next.batches);
      this.#sizer.noteEnd(startedAt, next.batches.flat(), next.bytes);
      return found;
    });
    if (faults.length === 0) {
      await next.drop({ emptiesActive: true });
      return next.ids;
    }

    // They stay in BullMQ's failed set, from where they can be retried.
    const arrivals = faults.map(({ arrival }) => arrival);
    if (await this.#replaceArrivals(job, arrivals)) await next.drop({ emptiesActive: false });
    if (isSuspect(job)) await this.surroundings.suspects.forget(job, arrivals);
    const { error } = faults[0] as Fault;
    throw error instanceof Error ? error : new Error(String(error));
  }

  async #apply(job: Job, batches: Arrival[][]): Promise<Fault[]> {
    const { applier, suspects } = this.surroundings;
    const faults: Fault[] = [];
    if (!isSuspect(job)) {
      for (const batch of batches) faults.push(...(await applier.apply(this.keys, batch)));
      return faults;
    }
    for (const arrival of batches.flat()) {
      const apply = (): Promise<Fault[]> => applier.apply(this.keys, [arrival]);
      const setAside = async (error: Error): Promise<Fault[]> => {
        await applier.setAside(this.keys, { arrival, error });
        return [{ arrival, error }];
      };
      faults.push(...(await suspects.try(job, arrival, apply, setAside)));
    }
    return faults;
  }

  /** False if they are too large for one job. The jobs that they came from must then stay, and fail by themselves. */
  async #replaceArrivals(job: ArrivalsJob, arrivals: Arrival[]): Promise<boolean> {
    const { data } = job;
    const bytes = Buffer.byteLength(JSON.stringify(arrivals));
    try {
      await this.db.sizeLimit.check(this.keys, bytes);
      await this.db.use(() => job.updateData({ arrivals }), bytes);
      return true;
    } catch (error) {
      // BullMQ changes its copy before it writes.
      job.data = data;
      if (error instanceof TooLargeForRedisError) return false;
      throw error;
    }
  }
}
