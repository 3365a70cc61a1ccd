import type { Queue } from 'bullmq';
import { LRUCache } from 'lru-cache';

import type { Runner } from '../../scheduling/runner.js';
import { TIMINGS } from '../../scheduling/timings.js';
import { Batcher } from '../../support/batcher.js';
import { stopAll, type Running } from '../../support/running.js';
import { subjectOf, type Arrival } from '../../tasks/arrival.js';
import type { Database } from '../connection/database.js';
import type { PartitionKeys } from '../connection/keys.js';
import type { Sweep } from '../stores/schedule/schedule.js';
import { JobProcessor, type Applier, type JobData } from './job-processor.js';
import { Suspects } from './suspects.js';
import { jobName, QueueWeight } from './weight.js';
import { openQueue, QueueWorker } from './worker.js';

const QUEUE_NAME = 'apply';

interface Partition {
  queue: Queue<JobData>;
  /** By agent. A job holds one agent's arrivals, so that it can pass another agent's. */
  batchers: LRUCache<string, Batcher<Arrival>>;
  weight: QueueWeight;
}

export interface QueueDepth {
  jobs: number;
  oldestAt?: number;
}

/** One BullMQ queue for each partition, worked one job at a time so that a task's news stays in order. */
export class Queues {
  readonly #partitions = new Map<PartitionKeys, Partition>();

  constructor(private readonly db: Database) {}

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
    partition = { queue, batchers, weight: new QueueWeight(queue) };
    this.#partitions.set(keys, partition);
    return partition;
  }

  /** For intake alone. Resolves once Redis and its replicas have the job. An agent's arrivals that come together share one. */
  add(arrival: Arrival, bytes: number): Promise<void> {
    const keys = this.db.partitionFor(subjectOf(arrival), this.db.layout);
    const checking = this.db.sizeLimit.check(keys, bytes);
    return checking ? checking.then(() => this.#add(keys, arrival, bytes)) : this.#add(keys, arrival, bytes);
  }

  #add(keys: PartitionKeys, arrival: Arrival, bytes: number): Promise<void> {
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

  /** How many jobs there have ever been. Undefined while one has yet to be applied. */
  async countIfDrained(): Promise<number | undefined> {
    const counts = await this.db.inPartitions(async (redis, keys) => {
      const { queue, weight } = this.#open(keys);
      const added = Number(await redis.get(queue.toKey('id')));
      return (await weight.endsOfWork(redis)).length > 0 ? undefined : added;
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
    const surroundings = { applier, suspects: new Suspects(this.db), closing, onError };
    const connection = this.db.connection.connect('patient');
    const workers = this.db.partitions.map((keys) => {
      const { queue } = this.#open(keys);
      const processor = new JobProcessor(this.db, keys, queue, surroundings);
      return new QueueWorker(this.db, queue, { connection, processor, onError });
    });
    return {
      stop: async () => {
        void loop.stop();
        await stopAll(workers);
        connection.disconnect();
      },
    };
  }
}
