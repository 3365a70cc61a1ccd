import { Queue, Worker, type Job } from 'bullmq';
import pTimeout from 'p-timeout';
import { TIMINGS } from '../../scheduling/timings.js';
import type { Running } from '../../support/running.js';
import type { Client } from '../connection/connect.js';
import type { Database } from '../connection/database.js';
import { outageOr } from '../connection/faults.js';

const { lockMs, checkMs, blockMs } = TIMINGS.apply;

export function openQueue<Data>(db: Database, name: string, prefix: string): Queue<Data> {
  const queue = new Queue<Data>(name, {
    connection: db.connection.client,
    prefix,
    // Either would hang, or fail for good, if Redis were away just now.
    skipWaitingForReady: true,
    skipVersionCheck: true,
    streams: { events: { maxLen: 100 } },
    defaultJobOptions: { removeOnComplete: true },
  });
  // These are the shared connection's errors, which the database logs.
  return queue.on('error', () => undefined);
}

interface Options<Data> {
  connection: Client;
  processor: { isStaying: boolean; process(job: Job<Data>): Promise<void> };
  onError: (error: unknown) => void;
}

/** Keeps one queue worked, one job at a time over all processes. */
export class QueueWorker<Data> implements Running {
  #worker: Worker<Data>;
  #untaken: { id: string; since: number } | undefined;
  #reviving: Promise<unknown> | undefined;
  #stopped = false;

  constructor(
    private readonly db: Database,
    private readonly queue: Queue<Data>,
    private readonly options: Options<Data>,
  ) {
    this.#worker = this.#newWorker();
  }

  #newWorker(): Worker<Data> {
    const { connection, processor, onError } = this.options;
    const { clock } = this.db;
    const worker = new Worker<Data>(this.queue.name, (job) => processor.process(job), {
      connection,
      prefix: this.queue.opts.prefix,
      autorun: false,
      skipVersionCheck: true,
      lockDuration: clock.realMs(lockMs),
      lockRenewTime: clock.realMs(0.3 * lockMs),
      stalledInterval: clock.realMs(checkMs / 2),
      // BullMQ would also look while no job is active.
      skipStalledCheck: true,
      // A job may lose its workers for no fault of its own. `suspects.ts` tells which arrival kills them.
      maxStalledCount: 1_000_000_000,
      runRetryDelay: TIMINGS.redis.reconnect.maxMs,
      drainDelay: blockMs / 1000,
    });
    return worker.on('error', (error) => onError(outageOr(error)));
  }

  /** Starts the worker, frees the job of one that has died, and replaces one that is stuck. Resolves to whether there are jobs. */
  async check(isPoll: boolean): Promise<boolean> {
    const { processor, onError } = this.options;
    if (!isPoll && processor.isStaying) return true;
    const [wait, running] = [this.queue.toKey('wait'), this.queue.toKey('active')];
    if (!isPoll && (await this.db.use((redis) => redis.exists(wait, running))) === 0) return false;
    // Without the limit, two workers would reorder a task's pushes. Redis may refuse it, or come back without it.
    await this.db.use(async () => {
      if ((await this.queue.getGlobalConcurrency()) !== 1) await this.queue.setGlobalConcurrency(1);
    });
    const [oldest, active] = await this.db.use((redis) =>
      Promise.all([redis.lindex(wait, -1), redis.llen(running)]),
    );
    if (this.#stopped) return false;
    // Not awaited, since this connection holds a call through an outage.
    if (active > 0 && !this.#reviving)
      this.#reviving = this.#worker
        .getBackend()
        .moveStalledJobsToWait()
        .catch(onError)
        .finally(() => (this.#reviving = undefined));
    if (this.#isDeaf(active > 0 ? null : oldest)) {
      onError('A worker took no job from its queue, and is replaced');
      this.#worker.close(true).catch(onError);
      this.#worker = this.#newWorker();
      this.#untaken = this.#reviving = undefined;
    }
    if (!this.#worker.isRunning()) this.#worker.run().catch(onError);
    return oldest !== null || active > 0;
  }

  /** After a failover, a worker can be left waiting on a call that never ends. */
  #isDeaf(id: string | null): boolean {
    if (id === null) this.#untaken = undefined;
    else if (id !== this.#untaken?.id) this.#untaken = { id, since: this.db.now() };
    return this.#untaken !== undefined && this.db.now() - this.#untaken.since > blockMs + checkMs;
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    // A close that waits for a Redis that is away never ends.
    const closed = this.#worker.close(this.options.connection.status !== 'ready');
    await pTimeout(closed, {
      milliseconds: TIMINGS.process.drainTimeoutMs,
      fallback: () => void this.#worker.disconnect().catch(this.options.onError),
    });
  }
}
