import { WaitingError, type Job, type Queue } from 'bullmq';
import { LRUCache } from 'lru-cache';

import type { Runner } from '../../scheduling/runner.js';
import { TIMINGS } from '../../scheduling/timings.js';
import { Batcher } from '../../support/batcher.js';
import { stopAll, type Running } from '../../support/running.js';
import { subjectOf, type Arrival } from '../../tasks/arrival.js';
import type { Database } from '../connection/database.js';
import type { PartitionKeys } from '../connection/keys.js';
import { isPassing, throughOutage } from '../connection/outage.js';
import { TooLargeForRedisError } from '../connection/size-limit.js';
import type { Sweep } from '../stores/schedule/schedule.js';
import { BatchSizer } from './batch-sizer.js';
import { nextJobs } from './next-jobs.js';
import { isSuspect, Suspects } from './suspects.js';
import { jobName, QueueWeight } from './weight.js';
import { openQueue, QueueWorker } from './worker.js';

/** A batch of arrivals, or the order to ask agents about their open tasks (one agent's, or all). */
type JobData = { arrivals: Arrival[] } | { sweep: Sweep };

const QUEUE_NAME = 'apply';

interface Partition {
  queue: Queue<JobData>;
  /** By agent. A job holds one agent's arrivals, so that it can pass another agent's. */
  batchers: LRUCache<string, Batcher<Arrival>>;
  sizer: BatchSizer;
  weight: QueueWeight;
}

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

export interface QueueDepth {
  jobs: number;
  oldestAt?: number;
}

/** One BullMQ queue for each partition, worked one job at a time so that a task's news stays in order. */
export class Queues {
  readonly #partitions = new Map<PartitionKeys, Partition>();
  readonly #suspects: Suspects;

  constructor(private readonly db: Database) {
    this.#suspects = new Suspects(db);
  }

  #open(keys: PartitionKeys): Partition {
    let partition = this.#partitions.get(keys);
    if (partition) return partition;
    const queue = openQueue<JobData>(this.db, QUEUE_NAME, keys.queuePrefix);
    const batchers = new LRUCache<string, Batcher<Arrival>>({
      max: 10_000,
      memoMethod: (agent) =>
        new Batcher<Arrival>(async (arrivals, bytes) => {
          await this.db.use(() => queue.add(jobName(bytes, agent), { arrivals }), bytes);
        }),
    });
    partition = { queue, batchers, sizer: new BatchSizer(), weight: new QueueWeight(queue) };
    this.#partitions.set(keys, partition);
    return partition;
  }

  /** For intake alone. Resolves once Redis and its replicas have the job. An agent's arrivals that come together share one. */
  async add(arrival: Arrival, bytes: number): Promise<void> {
    const keys = this.db.partitionFor(subjectOf(arrival), this.db.layout);
    const checking = this.db.sizeLimit.check(keys, bytes);
    if (checking) await checking;
    const add = (): Promise<void> => this.#open(keys).batchers.memo(arrival.agent).add(arrival, bytes);
    // Nobody is told that these are safe, and every open task is fetched after a failover.
    if (arrival.source === 'stream' || arrival.source === 'poll') return add();
    // An agent waits for the answer to its push, inside its task.
    return this.db.replicas.confirm(keys, add, arrival.source !== 'push');
  }

  /** A sweep goes through the queue, behind the waiting pushes. Otherwise one of those would postpone the fetch again. */
  async addSweep(sweep: Sweep): Promise<void> {
    const queues = this.db.partitions.map((keys) => this.#open(keys).queue);
    await this.db.use(() => Promise.all(queues.map((queue) => queue.add('sweep', { sweep }))));
  }

  async depth(): Promise<QueueDepth> {
    const depths = await Promise.all(
      this.db.partitions.map((keys) =>
        this.db.use(async (redis) => {
          const { queue } = this.#open(keys);
          const [jobs, [oldest]] = await Promise.all([
            queue.getWaitingCount(),
            queue.getRanges(['waiting'], 0, 0, true),
          ]);
          // BullMQ's own getter would load the job's payload too.
          const addedAt = oldest && (await redis.hget(queue.toKey(oldest), 'timestamp'));
          return { jobs, at: addedAt ? Number(addedAt) : Infinity };
        }),
      ),
    );
    const oldestAt = Math.min(...depths.map(({ at }) => at));
    return {
      jobs: depths.reduce((sum, { jobs }) => sum + jobs, 0),
      oldestAt: oldestAt < Infinity ? oldestAt : undefined,
    };
  }

  /** How many jobs there have ever been. Undefined while one is waiting or running. */
  async countIfDrained(): Promise<number | undefined> {
    const counts = await this.db.inPartitions(async (redis, keys) => {
      const { queue } = this.#open(keys);
      const added = Number(await redis.get(queue.toKey('id')));
      return (await queue.getJobCountByTypes('waiting', 'active')) > 0 ? undefined : added;
    });
    return counts.every((count) => count !== undefined) ? counts.reduce((a, b) => a + b) : undefined;
  }

  /** The bytes of all that waits to be applied. */
  async weight(): Promise<number> {
    const weights = this.db.layout.map((keys) => this.#open(keys).weight);
    const bytes = await this.db.use((redis) => Promise.all(weights.map((weight) => weight.read(redis))));
    return bytes.reduce((sum, each) => sum + each, 0);
  }

  /** Drops the jobs that could not be applied, once they are older than `ms`. */
  async dropFailed(ms: number): Promise<void> {
    for (const keys of this.db.partitions)
      await this.db.use(() => this.#open(keys).queue.clean(ms, 1000, 'failed'));
  }

  async #run(job: Job<JobData>, keys: PartitionKeys, applier: Applier): Promise<void> {
    if ('sweep' in job.data) return applier.sweep(keys, job.data.sweep);
    const { sizer } = this.#open(keys);
    const room = await sizer.next((bytes) => applier.hasRoom(bytes));
    const next = await nextJobs(this.db, keys, job as Job<typeof job.data>, room);
    const startedAt = performance.now();
    // A job goes only once the replicas have its effects. Else a failover could keep its removal and lose those.
    const faults = await this.db.replicas.confirm(keys, async () => {
      const found = await this.#apply(job, keys, applier, next.batches);
      sizer.noteEnd(startedAt, next.batches.flat().length, next.bytes);
      return found;
    });
    if (faults.length === 0) return next.drop();

    // They stay in BullMQ's failed set, from where they can be retried.
    const arrivals = faults.map(({ arrival }) => arrival);
    if (await this.#replaceArrivals(job, keys, arrivals)) await next.drop();
    if (isSuspect(job)) await this.#suspects.forget(job, arrivals);
    const { error } = faults[0] as Fault;
    throw error instanceof Error ? error : new Error(String(error));
  }

  async #apply(job: Job, keys: PartitionKeys, applier: Applier, batches: Arrival[][]): Promise<Fault[]> {
    const faults: Fault[] = [];
    if (!isSuspect(job)) {
      for (const batch of batches) faults.push(...(await applier.apply(keys, batch)));
      return faults;
    }
    for (const arrival of batches.flat()) {
      const apply = (): Promise<Fault[]> => applier.apply(keys, [arrival]);
      const setAside = async (error: Error): Promise<Fault[]> => {
        await applier.setAside(keys, { arrival, error });
        return [{ arrival, error }];
      };
      faults.push(...(await this.#suspects.try(job, arrival, apply, setAside)));
    }
    return faults;
  }

  /** False if they are too large for one job. The jobs that they came from must then stay, and fail by themselves. */
  async #replaceArrivals(job: Job<JobData>, keys: PartitionKeys, arrivals: Arrival[]): Promise<boolean> {
    const { data } = job;
    const bytes = Buffer.byteLength(JSON.stringify(arrivals));
    try {
      await this.db.sizeLimit.check(keys, bytes);
      await this.db.use(() => job.updateData({ arrivals }), bytes);
      return true;
    } catch (error) {
      // BullMQ changes its copy before it writes.
      job.data = data;
      if (error instanceof TooLargeForRedisError) return false;
      throw error;
    }
  }

  /** Works every partition's queue, until `closing` aborts. */
  work(applier: Applier, runner: Runner, closing: AbortSignal): Running {
    const loop = runner.start({
      name: 'apply',
      failure: 'Cannot apply pushes; trying again',
      run: async (isPoll): Promise<number> => {
        const haveJobs = await Promise.all(workers.map((worker) => worker.check(isPoll)));
        return this.db.now() + (haveJobs.includes(true) ? TIMINGS.apply.checkMs : TIMINGS.apply.idleCheckMs);
      },
    });
    const onError = loop.report;
    // Retried in place: BullMQ's own retries go to the back of the queue, which would reorder pushes.
    const process = (job: Job<JobData>, keys: PartitionKeys): Promise<void> =>
      throughOutage(() => this.#run(job, keys, applier), closing, onError).catch((error: unknown) => {
        // Leaves the job active, so that it stalls and goes to the next worker first.
        throw isPassing(error) ? new WaitingError() : error;
      });
    const connection = this.db.connection.connect('patient');
    const workers = this.db.partitions.map(
      (keys) =>
        new QueueWorker(this.db, this.#open(keys).queue, {
          connection,
          process: (job) => process(job, keys),
          onError,
        }),
    );
    return {
      stop: async () => {
        void loop.stop();
        await stopAll(workers);
        connection.disconnect();
      },
    };
  }
}
