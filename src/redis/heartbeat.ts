import { hostname } from 'node:os';
import pTimeout from 'p-timeout';
import type { Logger } from '../config/options.js';
import type { Loop } from '../scheduling/loop.js';
import type { Runner } from '../scheduling/runner.js';
import { TIMINGS } from '../scheduling/timings.js';
import { uniqueId } from '../support/ids.js';
import type { Running } from '../support/running.js';
import { isoTime } from '../support/text.js';
import type { Liveness } from './connection/liveness.js';
import type { Store } from './store.js';
import type { Interest } from './stores/deliveries/filters.js';

/** Checks on Redis, and tells the other processes this one's roles, what its handlers want, and its loops' health. */
export class Heartbeat implements Running {
  readonly #id = `${hostname()}-${process.pid}-${uniqueId().slice(-4)}`;
  readonly #startedAt: string;
  readonly #parts = new Set<{ role: string; interest?: Interest }>();
  readonly #loop: Loop;
  #hasRoles = false;
  #hasLeft = false;
  /** Since when this process has had work for a worker, and has not checked that one runs. */
  #workSince: number | undefined;
  #hasWarned = false;

  constructor(
    private readonly store: Store,
    private readonly runner: Runner,
    liveness: Liveness,
    private readonly log: Logger,
  ) {
    const { db } = store;
    this.#startedAt = isoTime(db.now());
    this.#loop = runner.start({
      name: 'heartbeat',
      failure: 'Cannot reach Redis; trying again',
      run: async (isPoll) => {
        // The connection reports its own outage. An ingest beats during a migration too.
        if (db.connection.isReady && db.epoch) {
          if (isPoll) await liveness.check();
          // A Redis that is full takes no heartbeat. One that does not know this process may have lost its data.
          if (!(await this.beat().catch(() => true)) && !isPoll) await liveness.check();
          await this.#warnIfNoWorker(TIMINGS.process.noWorkerMs);
        }
        return db.now() + TIMINGS.process.heartbeatMs;
      },
    });
  }

  /** Returns the function that gives the role up. */
  play(role: string, interest?: Interest): () => void {
    const part = { role, interest };
    this.#parts.add(part);
    this.#hasRoles = true;
    this.#loop.wake();
    return () => {
      this.#parts.delete(part);
      this.#loop.wake();
    };
  }

  /** This process has made work for a worker, or waits for one. If none runs, the log says so, once. */
  expectWorker(): void {
    this.#workSince ??= this.store.db.now();
  }

  async #warnIfNoWorker(afterMs: number): Promise<void> {
    if (this.#hasWarned || this.store.db.now() - (this.#workSince ?? Infinity) < afterMs) return;
    this.#workSince = undefined;
    const isWorker = [...this.#parts].some(({ role }) => role === 'worker');
    if (isWorker || (await this.store.processes.isPlayed('worker'))) return;
    this.#hasWarned = true;
    this.log.warn(
      {},
      'Work is waiting, and no worker is running. Run "a2a-inbox serve", or call inbox.startWorkers().',
    );
  }

  /** False if Redis did not know this process. */
  async beat(): Promise<boolean> {
    if (this.#hasLeft || !this.#hasRoles) return true;
    const parts = [...this.#parts];
    return this.store.processes.beat({
      id: this.#id,
      roles: [...new Set(parts.map(({ role }) => role))],
      interests: parts.flatMap(({ role, interest }) => (interest ? { role, ...interest } : [])),
      loops: this.runner.health(),
      startedAt: this.#startedAt,
    });
  }

  async stop(): Promise<void> {
    this.#hasLeft = true;
    const left = this.#loop
      .stop()
      // A script that sends and exits has had no time for the warning.
      .then(() => (this.#hasRoles ? this.store.processes.leave(this.#id) : this.#warnIfNoWorker(0)));
    // If this fails, the others drop the entry once it is old.
    await pTimeout(left, { milliseconds: TIMINGS.redis.briefTimeoutMs }).catch(() => undefined);
  }
}
