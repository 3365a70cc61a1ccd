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
import { Loop } from '../support/loop.js';
import { afterDeath, attemptDelivery, death } from './attempt.js';
import type { HealthKeeper } from './health.js';
import type { Recipient } from './recipient.js';

const REREAD_MS = 1000;
const STOP_WAIT_MS = 10_000;
/** No event of a run is begun later than this after its first, so that little is done that is not on record. */
const RUN_MS = 50;
/** After this many events in a row, a busy task lets others have its place. */
const MAX_IN_A_ROW = 50;

/** One task's events on their way to the subscriber. */
interface Run {
  keys: PartitionKeys;
  delivery: Delivery;
  /** When its lease was last asked for. The lease began no earlier. */
  askedAt: number;
  /** Ends the attempt in progress. */
  abandon?: (reason: Error) => void;
  /** Its event is being read, which takes long if the archive is slow, or is with the subscriber. */
  isAttempting?: boolean;
  /** It is waiting to run alone. */
  reserved?: boolean;
}

/** What the runs need of whoever claims their lanes. */
interface Claimer {
  health: HealthKeeper;
  stopping: AbortSignal;
  /** A lane of this partition waits for another claim. */
  onParked: (keys: PartitionKeys) => void;
  /** All places were taken, and one is free again. */
  onFree: () => void;
  onError: (error: unknown) => void;
}

/** The lanes that this process holds for one subscriber. Hands over their events, renews their leases and records the outcomes. */
export class Runs {
  readonly #runtime: Runtime;
  readonly #recipient: Recipient & Reader;
  readonly #claimer: Claimer;
  readonly #runs = new Map<Run, Promise<void>>();
  readonly #batchers = new Map<PartitionKeys, Batcher<Settlement, Settled>>();
  readonly #renewing: Loop;
  readonly #token = uniqueId();

  constructor(runtime: Runtime, recipient: Recipient & Reader, claimer: Claimer) {
    this.#runtime = runtime;
    this.#recipient = recipient;
    this.#claimer = claimer;
    this.#renewing = new Loop(LANE_LEASE_MS / 4, () => this.#renewLeases(), claimer.onError);
  }

  get taker(): Taker {
    return { name: this.#recipient.name, events: this.#recipient.events, token: this.#token };
  }

  get isEmpty(): boolean {
    return this.#runs.size === 0;
  }

  /** How many more lanes there are places for. */
  get free(): number {
    return this.#recipient.concurrency - this.#runs.size;
  }

  start(run: Run): void {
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
      if (
        this.#claimer.stopping.aborted ||
        (await this.#settle(run, { delivery, action: 'begin' })) !== 'held'
      )
        return { delivery, action: 'release' };
    }
    run.isAttempting = true;
    try {
      return await attemptDelivery(
        this.#runtime,
        this.#whileLeased(run),
        this.#claimer.health,
        delivery,
        (abandon) => (run.abandon = abandon),
      );
    } catch (error) {
      // The event could not be read. That is no death, and no failure of the subscriber's.
      this.#claimer.onError(error);
      return { delivery, action: 'retry', delayMs: REREAD_MS, attempts: delivery.attempts };
    } finally {
      run.abandon = run.isAttempting = undefined;
    }
  }

  /** A replay gives up its place after each event if none is free, so that new events go first. */
  #mustYield({ delivery }: Run, inARow: number): boolean {
    const hasHadItsTurn = 'step' in delivery.event || inARow >= MAX_IN_A_ROW;
    return (
      (hasHadItsTurn && this.free <= 0) ||
      this.#claimer.stopping.aborted ||
      this.#runtime.floor.isWanted ||
      this.#claimer.health.probeInMs !== undefined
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
        if (next === 'parked') this.#claimer.onParked(run.keys);
        if (typeof next === 'string') return;
        if (isDamaged(next)) return this.#claimer.onError(next.damaged);
        run.delivery = next;
      }
    } catch (error) {
      // The lease runs out, and the event is delivered again.
      this.#claimer.onError(error);
    } finally {
      if (this.free <= 0) this.#claimer.onFree();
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

  /** Settlements that come together share a trip. */
  #record(keys: PartitionKeys, settlement: Settlement): Promise<Settled> {
    let batcher = this.#batchers.get(keys);
    if (!batcher) {
      batcher = new Batcher((all) => this.#runtime.store.deliveries.settle(keys, this.taker, all));
      this.#batchers.set(keys, batcher);
    }
    return batcher.add(settlement);
  }

  /** Waits out an outage, since an outcome that is not stored means a second delivery. */
  #settle(run: Run, settlement: Settlement): Promise<Settled> {
    const send = (): Promise<Settled> => {
      run.askedAt = performance.now();
      return this.#record(run.keys, settlement);
    };
    return throughOutage(send, this.#claimer.stopping, this.#claimer.onError);
  }

  /** A renewal also records what the run has finished, and ends it with the event in hand. */
  async #renewLeases(): Promise<void> {
    const busy = [...this.#runs.keys()].filter(({ isAttempting, reserved }) => isAttempting ?? reserved);
    await Promise.all(
      busy.map(async (run) => {
        const { keys, delivery, abandon } = run;
        const askedAt = performance.now();
        delivery.after = [];
        const lease = await this.#record(keys, { delivery, action: 'renew' });
        if (lease === 'held') run.askedAt = Math.max(run.askedAt, askedAt);
        if (lease === 'lost') abandon?.(new Error('The event is no longer for this process to handle'));
      }),
    );
  }

  /** Once `stopping` has aborted and nothing more is started, waits for the events in hand. */
  async finish(): Promise<void> {
    // One that is waiting to run alone may be waiting for another subscriber. Its lease simply runs out.
    const finished = Promise.all([...this.#runs].flatMap(([{ reserved }, work]) => (reserved ? [] : [work])));
    await withDeadline<unknown>(finished, STOP_WAIT_MS, () => {
      for (const { abandon } of this.#runs.keys()) abandon?.(new Error('The process is stopping'));
    });
    await Promise.all([finished, this.#renewing.stop()]);
  }
}
