import { setImmediate as nextTurn } from 'node:timers/promises';
import { faultReporter } from '../config/logger.js';
import type { PartitionKeys } from '../redis/connection/keys.js';
import { throughOutage } from '../redis/connection/outage.js';
import { isDamaged } from '../redis/connection/scripts.js';
import {
  LANE_LEASE_MS,
  type Reader,
  type Settled,
  type Taker,
} from '../redis/stores/deliveries/deliveries.js';
import { nextInRun, type Delivery, type Settlement } from '../redis/stores/deliveries/leases.js';
import type { Runtime } from '../runtime.js';
import { withDeadline } from '../support/async.js';
import { Batcher } from '../support/batcher.js';
import { uniqueId } from '../support/ids.js';
import { Bell, Loop, type Running } from '../support/loop.js';
import { afterDeath, attemptDelivery, death } from './attempt.js';
import { HealthKeeper } from './health.js';
import type { Recipient } from './recipient.js';

/** Signals only make the wait shorter; a busy process looks at each partition this often anyway. */
const LOOK_MS = 1000;
const FLOOR_LOOK_MS = 50;
const STOP_WAIT_MS = 10_000;
/** No event of a run is begun later than this after its first, so that little is done that is not on record. */
const RUN_MS = 50;
/** After this many events in a row, a busy task lets others have its place. */
const MAX_IN_A_ROW = 50;

interface Partition {
  keys: PartitionKeys;
  /** When it is known to have work. */
  dueAt: number;
  lookedAt: number;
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
  /** It is waiting to run alone. */
  reserved?: boolean;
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
  readonly #health: HealthKeeper;
  readonly #claiming: Promise<void>;
  readonly #onError: (error: unknown) => void;
  readonly #token = uniqueId();
  readonly #stop = new AbortController();
  /** When the subscriber was first found to be deleted. Infinity once that has been logged. */
  #unknownSince: number | undefined;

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
      lookedAt: 0,
      settlements: new Batcher((settlements) => deliveries.settle(keys, this.#taker, settlements)),
    }));
    this.#unsubscribes = this.#partitions.map((partition) =>
      deliveries.onEvents(partition.keys, () => this.#wake(partition)),
    );
    this.#health = new HealthKeeper(runtime, recipient, this.#bell.ring, this.#onError);
    this.#renewing = new Loop(LANE_LEASE_MS / 4, () => this.#renewLeases(), this.#onError);
    this.#claiming = this.#claimUntilStopped();
  }

  get #stopping(): boolean {
    return this.#stop.signal.aborted;
  }

  get #taker(): Taker {
    return { name: this.#recipient.name, events: this.#recipient.events, token: this.#token };
  }

  #wake(partition: Partition): void {
    partition.dueAt = Math.min(partition.dueAt, performance.now());
    this.#bell.ring();
  }

  async #claimUntilStopped(): Promise<void> {
    const { floor, store } = this.#runtime;
    while (!this.#stopping) {
      if (floor.isWanted) {
        await this.#bell.wait(FLOOR_LOOK_MS);
        continue;
      }
      const { probeInMs } = this.#health;
      if (probeInMs !== undefined) {
        const mayProbe = probeInMs === 0 && this.#runs.size === 0;
        if (mayProbe)
          await floor.share(() => this.#health.probe(() => this.#claimOne())).catch(this.#onError);
        await this.#bell.wait(Math.min(this.#health.probeInMs || FLOOR_LOOK_MS, LOOK_MS));
        continue;
      }
      for (const partition of this.#partitions)
        if (store.db.tempo.isTimeToLook(partition.lookedAt, LOOK_MS))
          partition.dueAt = Math.min(partition.dueAt, performance.now());
      let free = this.#recipient.concurrency - this.#runs.size;
      const due = this.#partitions
        .filter(({ dueAt }) => dueAt <= performance.now())
        .sort((a, b) => a.dueAt - b.dueAt);
      await Promise.all(
        due.map(async (partition, index) => {
          const share = Math.ceil(free / (due.length - index));
          free -= share;
          if (share > 0) await floor.share(() => this.#claim(partition, share));
        }),
      );
      const full = this.#runs.size >= this.#recipient.concurrency;
      const pause = full
        ? LOOK_MS
        : Math.min(...this.#partitions.map(({ dueAt }) => dueAt)) - performance.now();
      if (pause > 0) await this.#bell.wait(Math.min(pause, LOOK_MS));
      // Waiting a turn lets one trip fill all the places that have just come free.
      await nextTurn();
    }
  }

  /** Resolves to whether anything was due. */
  async #claimOne(): Promise<boolean> {
    for (const partition of this.#partitions.toSorted((a, b) => a.lookedAt - b.lookedAt)) {
      await this.#claim(partition, 1);
      if (this.#runs.size > 0) return true;
    }
    return false;
  }

  async #claim(partition: Partition, limit: number): Promise<void> {
    const askedAt = performance.now();
    partition.lookedAt = askedAt;
    partition.dueAt = Infinity;
    try {
      const { claimed, dueInMs, known } = await this.#runtime.store.deliveries.claim(
        partition.keys,
        this.#taker,
        limit,
      );
      partition.dueAt = Math.min(partition.dueAt, performance.now() + dueInMs);
      this.#noteWhetherKnown(known);
      for (const delivery of claimed) {
        if (isDamaged(delivery)) this.#onError(delivery.damaged);
        else this.#start({ partition, delivery, askedAt });
      }
    } catch (error) {
      this.#onError(error);
    }
  }

  /** After a flush of Redis, a subscriber is unknown for a moment and then registers again. */
  #noteWhetherKnown(known: boolean): void {
    this.#unknownSince = known ? undefined : (this.#unknownSince ?? performance.now());
    if ((this.#unknownSince ?? Infinity) < Infinity) this.#runtime.store.db.tempo.stir();
    if (performance.now() - (this.#unknownSince ?? Infinity) < 3 * LOOK_MS) return;
    this.#unknownSince = Infinity;
    this.#runtime.log.warn(
      { subscriber: this.#recipient.name },
      'The subscriber has been deleted, so its handlers get no events',
    );
  }

  #start(run: Run): void {
    const { floor } = this.#runtime;
    const { how, lane } = run.delivery;
    // A handler that blocked this process past its lease is still at work, and the claim has renewed that lease.
    if (how === 'own' && [...this.#runs.keys()].some(({ delivery }) => delivery.lane === lane)) return;
    run.reserved = how === 'alone';
    const work = run.reserved ? floor.takeAlone(() => this.#work(run)) : floor.share(() => this.#work(run));
    this.#runs.set(run, work);
  }

  async #attempt(run: Run): Promise<Settlement> {
    const { delivery } = run;
    if (delivery.isDoubted) delivery.attempts = [death()];
    delivery.isDoubted = false;
    if (delivery.how === 'died') return afterDeath(this.#runtime, this.#recipient.name, delivery);
    if (delivery.how === 'own') return { delivery, action: 'release' };
    if (run.reserved) {
      run.reserved = false;
      if (this.#stopping || (await this.#settle(run, { delivery, action: 'begin' })) !== 'held')
        return { delivery, action: 'release' };
    }
    try {
      return await attemptDelivery(
        this.#runtime,
        this.#whileLeased(run),
        this.#health,
        delivery,
        (abandon) => (run.abandon = abandon),
      );
    } catch (error) {
      // The event could not be read. That is no death, and no failure of the subscriber's.
      this.#onError(error);
      return { delivery, action: 'retry', delayMs: LOOK_MS, attempts: delivery.attempts };
    } finally {
      run.abandon = undefined;
    }
  }

  /** A replay gives up its place after each event if none is free, so that new events go first. */
  #mustYield({ delivery }: Run, inARow: number): boolean {
    const hasHadItsTurn = 'step' in delivery.event || inARow >= MAX_IN_A_ROW;
    return (
      (hasHadItsTurn && this.#runs.size >= this.#recipient.concurrency) ||
      this.#stopping ||
      this.#runtime.floor.isWanted ||
      this.#health.probeInMs !== undefined
    );
  }

  /** Hands over a run's events in turn, until one fails or the time is up. Says what to record. */
  async #attemptRun(run: Run): Promise<Settlement> {
    const startedAt = performance.now();
    for (;;) {
      const settlement = await this.#attempt(run);
      if (settlement.action !== 'done') return settlement;
      // A slow handler gets no more events at a time than it gets through.
      if (performance.now() - startedAt > RUN_MS)
        return { ...settlement, nextRun: Math.max(1, run.delivery.before.length) };
      const next = this.#mustYield(run, 0) ? undefined : nextInRun(run.delivery, settlement.outcome);
      if (!next) return settlement;
      run.delivery = next;
    }
  }

  async #work(run: Run): Promise<void> {
    try {
      for (let inARow = 0; ;) {
        const settlement = await this.#attemptRun(run);
        inARow += run.delivery.before.length + 1;
        if (settlement.action === 'done' && this.#mustYield(run, inARow)) settlement.nextRun = 0;
        const next = await this.#settle(run, settlement);
        if (next === 'parked') this.#wake(run.partition);
        if (typeof next === 'string') return;
        if (isDamaged(next)) return this.#onError(next.damaged);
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
  #settle(run: Run, settlement: Settlement): Promise<Settled> {
    const send = (): Promise<Settled> => {
      run.askedAt = performance.now();
      return run.partition.settlements.add(settlement);
    };
    return throughOutage(send, this.#stop.signal, this.#onError);
  }

  /** A renewal also records what the run has finished, and ends it with the event in hand. */
  async #renewLeases(): Promise<void> {
    const busy = [...this.#runs.keys()].filter(({ abandon, reserved }) => abandon ?? reserved);
    await Promise.all(
      busy.map(async ({ partition, delivery, abandon }) => {
        delivery.after = [];
        const lease = await partition.settlements.add({ delivery, action: 'renew' });
        if (lease === 'lost') abandon?.(new Error('The event is no longer for this process to handle'));
      }),
    );
  }

  async stop(): Promise<void> {
    this.#stop.abort();
    for (const unsubscribe of this.#unsubscribes) unsubscribe();
    this.#bell.ring();
    await this.#claiming;
    // One that is waiting to run alone may be waiting for another subscriber. Its lease simply runs out.
    const finished = Promise.all([...this.#runs].flatMap(([{ reserved }, work]) => (reserved ? [] : [work])));
    await withDeadline<unknown>(finished, STOP_WAIT_MS, () => {
      for (const { abandon } of this.#runs.keys()) abandon?.(new Error('The process is stopping'));
    });
    await Promise.all([finished, this.#renewing.stop(), this.#health.stop()]);
  }
}
