import { setImmediate as nextTurn } from 'node:timers/promises';
import { faultReporter } from '../src/config/logger.js';
import {
  LANE_LEASE_MS,
  type Delivery,
  type Reader,
  type Settled,
  type Settlement,
} from '../src/redis/deliveries.js';
import type { PartitionKeys } from '../src/redis/keys.js';
import type { Runtime } from '../src/runtime.js';
import { attemptDelivery, type Recipient } from '../src/subscribers/attempt.js';
import { sleep, withDeadline } from '../src/support/async.js';
import { Batcher } from '../src/support/batcher.js';
import { Bell, Loop, type Running } from '../src/support/loop.js';

/** Signals only make the wait shorter; each partition is looked at this often anyway. */
const LOOK_MS = 1000;
const RETRY_MS = 200;
const STOP_WAIT_MS = 10_000;
/** After this many events in a row, a busy task lets others have its place. */
const MAX_RUN = 50;

interface Partition {
  keys: PartitionKeys;
  /** When it is worth asking for work. */
  dueAt: number;
  settlements: Batcher<Settlement, Settled>;
}

/** One task's events on their way to the subscriber. */
interface Run {
  partition: Partition;
  delivery: Delivery;
  /** When the delivery was asked for. Its lease began no earlier. */
  askedAt: number;
  /** Ends the attempt in progress. */
  abandon?: (reason: Error) => void;
}

/**
 * Takes one subscriber's owed events to it. Each task is leased to one process at a time and gets
 * its events one by one, so a slow or failing task holds back nothing else.
 */
export class Deliverer implements Running {
  readonly #runtime: Runtime;
  readonly #recipient: Recipient & Reader;
  readonly #partitions: Partition[];
  readonly #runs = new Map<Run, Promise<void>>();
  readonly #bell = new Bell();
  readonly #unsubscribes: (() => void)[];
  readonly #renewing: Loop;
  readonly #claiming: Promise<void>;
  readonly #onError: (error: unknown) => void;
  #stopping = false;

  constructor(runtime: Runtime, recipient: Recipient & Reader) {
    const { db, deliveries } = runtime.store;
    this.#runtime = runtime;
    this.#recipient = recipient;
    this.#onError = faultReporter(runtime.log, 'Cannot deliver events; trying again', {
      subscriber: recipient.name,
    });
    this.#partitions = db.partitions.map((keys) => ({
      keys,
      dueAt: 0,
      settlements: new Batcher((settlements) => deliveries.settle(keys, recipient, settlements)),
    }));
    this.#unsubscribes = this.#partitions.map((partition) =>
      deliveries.onEvents(partition.keys, () => this.#wake(partition)),
    );
    this.#renewing = new Loop(LANE_LEASE_MS / 4, () => this.#renewLeases(), this.#onError);
    this.#claiming = this.#claimUntilStopped();
  }

  #wake(partition: Partition, inMs = 0): void {
    partition.dueAt = Math.min(partition.dueAt, performance.now() + inMs);
    this.#bell.ring();
  }

  async #claimUntilStopped(): Promise<void> {
    while (!this.#stopping) {
      let free = this.#recipient.concurrency - this.#runs.size;
      const due = this.#partitions
        .filter(({ dueAt }) => dueAt <= performance.now())
        .sort((a, b) => a.dueAt - b.dueAt);
      await Promise.all(
        due.map(async (partition, index) => {
          const share = Math.ceil(free / (due.length - index));
          free -= share;
          if (share > 0) await this.#claim(partition, share);
        }),
      );
      const full = this.#runs.size >= this.#recipient.concurrency;
      const pause = full
        ? LOOK_MS
        : Math.min(...this.#partitions.map(({ dueAt }) => dueAt)) - performance.now();
      if (pause > 0) await this.#bell.wait(pause);
      // Lets the places that come free together be filled in one trip.
      await nextTurn();
    }
  }

  async #claim(partition: Partition, limit: number): Promise<void> {
    const askedAt = performance.now();
    partition.dueAt = askedAt + LOOK_MS;
    try {
      const { claimed, dueInMs } = await this.#runtime.store.deliveries.claim(
        partition.keys,
        this.#recipient,
        limit,
      );
      partition.dueAt = Math.min(partition.dueAt, performance.now() + dueInMs);
      for (const delivery of claimed) {
        const run = { partition, delivery, askedAt };
        this.#runs.set(run, this.#work(run));
      }
    } catch (error) {
      this.#onError(error);
    }
  }

  async #work(run: Run): Promise<void> {
    try {
      for (let count = 1; ; count += 1) {
        const settlement = await attemptDelivery(
          this.#runtime,
          this.#whileLeased(run),
          run.delivery,
          (abandon) => (run.abandon = abandon),
        );
        run.abandon = undefined;
        if (settlement.action === 'continue' && (this.#stopping || count === MAX_RUN))
          settlement.action = 'finish';
        const next = await this.#settle(run, settlement);
        if (next === 'parked') this.#wake(run.partition);
        if (typeof next === 'string') return;
        run.delivery = next;
      }
    } catch (error) {
      // The lease runs out, and the event is delivered again.
      this.#onError(error);
    } finally {
      if (this.#runs.size >= this.#recipient.concurrency) this.#bell.ring();
      this.#runs.delete(run);
    }
  }

  /** After a freeze, another process may be further on in the task, and this event would come after later ones. */
  #whileLeased(run: Run): Recipient {
    return {
      ...this.#recipient,
      receive: async (event, context) =>
        performance.now() - run.askedAt < LANE_LEASE_MS
          ? this.#recipient.receive(event, context)
          : run.abandon?.(new Error('The lease ran out before the event was handed over')),
    };
  }

  /** Waits out an outage, since an outcome that is not stored means a second delivery. */
  async #settle(run: Run, settlement: Settlement): Promise<Settled> {
    for (;;) {
      try {
        run.askedAt = performance.now();
        return await run.partition.settlements.add(settlement);
      } catch (error) {
        if (this.#stopping) throw error;
        this.#onError(error);
        await sleep(RETRY_MS);
      }
    }
  }

  async #renewLeases(): Promise<void> {
    const busy = [...this.#runs.keys()].filter(({ abandon }) => abandon);
    await Promise.all(
      busy.map(async ({ partition, delivery, abandon }) => {
        const lease = await partition.settlements.add({ delivery, action: 'renew' });
        if (lease === 'lost') abandon?.(new Error('The event is no longer for this process to handle'));
      }),
    );
  }

  async stop(): Promise<void> {
    this.#stopping = true;
    for (const unsubscribe of this.#unsubscribes) unsubscribe();
    this.#bell.ring();
    await this.#claiming;
    const finished = Promise.all(this.#runs.values());
    await withDeadline<unknown>(finished, STOP_WAIT_MS, () => {
      for (const { abandon } of this.#runs.keys()) abandon?.(new Error('The process is stopping'));
    });
    await Promise.all([finished, this.#renewing.stop()]);
  }
}
