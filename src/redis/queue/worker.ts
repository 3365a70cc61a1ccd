import { Queue, Worker, type Job } from 'bullmq';
import { withDeadline } from '../../support/async.js';
import { Loop, type Running } from '../../support/loop.js';
import type { Client } from '../connection/connect.js';
import type { Database } from '../connection/database.js';
import { outageOr } from '../connection/faults.js';

const CLOSE_WAIT_MS = 5000;
const CHECK_MS = 1000;
/** How long one blocking call waits for a job. A connection that is silent for a second more is taken for dead. */
const BLOCK_SECONDS = 7;
/** A job that nobody has taken for this long shows that the worker no longer hears its queue. */
const DEAF_AFTER_MS = 1000 * (BLOCK_SECONDS + 1);

export function openQueue<Data>(db: Database, name: string, prefix: string): Queue<Data> {
  const queue = new Queue<Data>(name, {
    connection: db.client,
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
  process: (job: Job<Data>) => Promise<void>;
  onError: (error: unknown) => void;
  /** How many jobs run at once, over all processes. */
  concurrency: number;
}

/** Keeps one queue worked. */
export class QueueWorker<Data> implements Running {
  readonly #db: Database;
  readonly #queue: Queue<Data>;
  readonly #options: Options<Data>;
  readonly #checking: Loop;
  readonly #stopWatching: () => void;
  #worker: Worker<Data>;
  #untaken: { id: string; since: number } | undefined;
  #reviving: Promise<unknown> | undefined;
  #stopped = false;

  constructor(db: Database, queue: Queue<Data>, options: Options<Data>) {
    this.#db = db;
    this.#queue = queue;
    this.#options = options;
    this.#worker = this.#newWorker();
    this.#checking = new Loop(CHECK_MS, () => this.#check(), options.onError, db.tempo);
    this.#stopWatching = db.onReconnect(this.#checking.wake);
  }

  #newWorker(): Worker<Data> {
    const { connection, process, onError, concurrency } = this.#options;
    const worker = new Worker<Data>(this.#queue.name, process, {
      connection,
      prefix: this.#queue.opts.prefix,
      concurrency,
      autorun: false,
      skipVersionCheck: true,
      // A killed worker holds its partition until both of these have run out.
      lockDuration: 5000,
      lockRenewTime: 1500,
      stalledInterval: CHECK_MS / 2,
      // BullMQ would also look while no job is active.
      skipStalledCheck: true,
      // A job may lose its workers for no fault of its own. `suspects.ts` tells which arrival kills them.
      maxStalledCount: 1_000_000_000,
      runRetryDelay: 500,
      drainDelay: BLOCK_SECONDS,
    });
    return worker.on('error', (error) => onError(outageOr(error)));
  }

  async #check(): Promise<void> {
    const { onError, concurrency } = this.#options;
    // Without the limit, two workers would reorder a task's pushes. Redis may refuse it, or come back without it.
    await this.#db.use(async () => {
      if ((await this.#queue.getGlobalConcurrency()) !== concurrency)
        await this.#queue.setGlobalConcurrency(concurrency);
    });
    const [oldest, active] = await this.#db.use((redis) =>
      Promise.all([redis.lindex(this.#queue.toKey('wait'), -1), redis.llen(this.#queue.toKey('active'))]),
    );
    if (oldest !== null || active > 0) this.#db.tempo.stir();
    if (this.#stopped) return;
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
  }

  /** After a failover, a worker can be left waiting on a call that never ends. */
  #isDeaf(id: string | null): boolean {
    if (id === null) this.#untaken = undefined;
    else if (id !== this.#untaken?.id) this.#untaken = { id, since: performance.now() };
    return this.#untaken !== undefined && performance.now() - this.#untaken.since > DEAF_AFTER_MS;
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#stopWatching();
    void this.#checking.stop();
    // A close that waits for a Redis that is away never ends.
    const closed = this.#worker.close(this.#options.connection.status !== 'ready');
    await withDeadline(
      closed,
      CLOSE_WAIT_MS,
      () => void this.#worker.disconnect().catch(this.#options.onError),
    );
  }
}
