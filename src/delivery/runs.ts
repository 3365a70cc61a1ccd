import pTimeout from 'p-timeout';
import type { PartitionKeys } from '../redis/connection/keys.js';
import { throughOutage } from '../redis/connection/outage.js';
import { isDamaged } from '../redis/connection/scripts.js';
import type { Recorded, Taker } from '../redis/stores/deliveries/deliveries.js';
import { nextInRun, positionOf, type Delivery, type Report } from '../redis/stores/deliveries/runs.js';
import type { Runtime } from '../runtime.js';
import type { Loop } from '../scheduling/loop.js';
import { TIMINGS } from '../scheduling/timings.js';
import { Batcher } from '../support/batcher.js';
import { uniqueId } from '../support/ids.js';
import { afterCrash, attemptDelivery, crash, release } from './attempt.js';
import type { EndpointBreaker } from './endpoint-breaker.js';
import { hasCrashed } from './lane.js';
import { Places } from './places.js';
import type { Recipient } from './recipient.js';

/** After this many events in a row, a busy task lets others have its place. */
const MAX_IN_A_ROW = 50;
/** A commit may hand a quick subscriber this many lanes for each of its places, since they would wait only a moment. */
const LANES_PER_QUICK_PLACE = 10;

/** One lane's events on their way to the subscriber. */
interface Run {
  keys: PartitionKeys;
  delivery: Delivery;
  /** When its lease was last asked for. The lease began no earlier. */
  askedAt: number;
  /** Its event is being read, which takes long if the archive is slow, or is with the subscriber. */
  isAttempting?: boolean;
  /** Ends the attempt in progress. */
  abandon?: (reason: Error) => void;
}

/** The lanes that this process has leased for one subscriber. Hands over their events, and records the outcomes. */
export class Runs {
  #runs = new Map<Run, Promise<void>>();
  readonly #reservations = new Set<Promise<void>>();
  #reserved = 0;
  /** The last attempt succeeded, and its run had taken little time. */
  #wasQuick = false;
  readonly #places: Places;
  readonly #batchers = new Map<PartitionKeys, Batcher<Report, Recorded>>();
  readonly #token = uniqueId();
  readonly #stopping = new AbortController();
  readonly #stopRenewing: () => void;

  /** `onWaiting` is told when a lane that this process has let go of is due. */
  constructor(
    private readonly runtime: Runtime,
    private readonly recipient: Recipient,
    private readonly breaker: EndpointBreaker,
    private readonly loop: Loop,
    private readonly onWaiting: (keys: PartitionKeys, dueAt: number) => void,
  ) {
    this.#places = new Places(recipient.concurrency);
    this.#stopRenewing = runtime.leases.keep(() => {
      // Lanes that still wait for a place go back, so that other processes can have them.
      this.#places.clearLine();
      const attempting = [...this.#runs.keys()].filter((run) => run.isAttempting);
      return Promise.all(attempting.map((run) => this.#renew(run)));
    });
  }

  get taker(): Taker {
    return { name: this.recipient.name, events: this.recipient.events, token: this.#token };
  }

  get isEmpty(): boolean {
    return this.#runs.size === 0;
  }

  /** How many more lanes there are places for. */
  get free(): number {
    return this.recipient.concurrency - this.#runs.size - this.#reserved;
  }

  /** How many lanes a commit may hand over. */
  get room(): number {
    return this.free + (this.#wasQuick ? (LANES_PER_QUICK_PLACE - 1) * this.recipient.concurrency : 0);
  }

  /** Keeps places free for the lanes that a claim or a commit may bring, until it is over. */
  reserve(places: number, until: Promise<void>): Promise<void> {
    this.#reserved += places;
    const reservation = this.runtime.deliveryLock.share(() =>
      until.finally(() => {
        if (this.free <= 0) this.loop.wake();
        this.#reserved -= places;
        this.#reservations.delete(reservation);
      }),
    );
    this.#reservations.add(reservation);
    return reservation;
  }

  /** `isLeased` is false for a suspect lane, and for one whose lease had run out. */
  start(run: Run, isLeased: boolean): void {
    const { deliveryLock: lock } = this.runtime;
    const { name, lane } = run.delivery;
    // A handler that blocked this process past its lease is still at work, and the claim has put the lane off again.
    if (
      !isLeased &&
      lane.holder === this.#token &&
      [...this.#runs.keys()].some((each) => each.delivery.name === name)
    )
      return;
    const work = async (): Promise<void> => {
      try {
        await this.#work(run, isLeased);
      } catch (error) {
        // The lease runs out, and the event is delivered again.
        this.loop.report(error);
      }
      if (this.free <= 0) this.loop.wake();
      this.#runs.delete(run);
      // A map that has lived long keeps what it once held from being collected young.
      if (this.#runs.size === 0) this.#runs = new Map();
    };
    this.#runs.set(run, lane.state === 'suspect' ? lock.takeAlone(work) : lock.share(work));
  }

  /** The first report on a lane that the claim could not lease. Undefined if it has changed since. */
  async #takeUp(run: Run): Promise<Report | undefined> {
    const { delivery } = run;
    const { lane } = delivery;
    if (lane.state === 'suspect')
      return this.#stopping.signal.aborted ? undefined : { delivery, kind: 'alone' };
    this.#noteDoubt(delivery);
    // The answer to this process's own claim was lost.
    if (lane.holder === this.#token) return release(delivery);
    const { status } = await this.#record(run, { delivery, kind: 'expired' });
    if (status !== 'due') return undefined;
    return hasCrashed(lane) ? afterCrash(this.runtime, this.recipient.name, delivery) : release(delivery);
  }

  async #work(run: Run, isLeased: boolean): Promise<void> {
    const { db } = this.runtime.store;
    let report = await (isLeased ? this.#attemptRun(run) : this.#takeUp(run));
    for (let inARow = 0; report; report = await this.#attemptRun(run)) {
      inARow += run.delivery.before.length + 1;
      if (report.kind === 'finished' && this.#mustYield(run, inARow)) report.nextRun = 0;
      const { status, next } = await this.#record(run, report);
      if (status === 'waiting') this.onWaiting(run.keys, db.now());
      if (status === 'due')
        this.onWaiting(run.keys, db.now() + (report.kind === 'failed' ? report.delayMs : 0));
      if (!next) return;
      if (isDamaged(next)) return this.loop.report(next.damaged);
      if (positionOf(next) === positionOf(run.delivery)) next.attempts = run.delivery.attempts;
      run.delivery = next;
    }
  }

  /** Hands over a run's events in turn, until one fails or the time is up. */
  async #attemptRun(run: Run): Promise<Report> {
    const place = this.#places.take();
    if (place !== true && !(await place)) return release(run.delivery);
    const startedAt = performance.now();
    try {
      if (place !== true && this.#mustYield(run, 0)) return release(run.delivery);
      for (;;) {
        const report = await this.#attempt(run);
        this.#wasQuick =
          report.kind === 'finished' && performance.now() - startedAt <= TIMINGS.delivery.runMs;
        if (report.kind !== 'finished') return report;
        // A slow handler gets no more events at a time than it gets through.
        if (!this.#wasQuick) return { ...report, nextRun: Math.max(1, run.delivery.before.length) };
        const next = this.#mustYield(run, 0) ? undefined : nextInRun(run.delivery, report.outcome);
        if (!next) return report;
        run.delivery = next;
      }
    } finally {
      this.#places.leave();
    }
  }

  /** A crash is on record only for the first event of the run that it cut short. It counts for the others too. */
  #noteDoubt(delivery: Delivery): void {
    if ((delivery.lane.doubted ?? 0) >= positionOf(delivery) && delivery.attempts.length === 0)
      delivery.attempts = [crash(this.runtime.store.db.now())];
  }

  async #attempt(run: Run): Promise<Report> {
    const { delivery } = run;
    const { db } = this.runtime.store;
    this.#noteDoubt(delivery);
    run.isAttempting = true;
    try {
      return await attemptDelivery(this.runtime, this.recipient, this.breaker, delivery, (abandon) => {
        run.abandon = abandon;
        // After a freeze, another process may be further on in the task, and this event would come after later ones.
        return db.now() - run.askedAt < TIMINGS.runner.leaseMs;
      });
    } catch (error) {
      // The event could not be read. That is no crash, and no failure of the subscriber's.
      this.loop.report(error);
      return release(delivery, TIMINGS.delivery.rereadMs);
    } finally {
      run.abandon = run.isAttempting = undefined;
    }
  }

  /** A replay gives up its place after each event if none is free, so that new events go first. */
  #mustYield({ delivery }: Run, inARow: number): boolean {
    return (
      (('step' in delivery.event || inARow >= MAX_IN_A_ROW) && this.free <= 0) ||
      this.#stopping.signal.aborted ||
      this.runtime.deliveryLock.isWantedAlone ||
      this.breaker.probeAt !== undefined
    );
  }

  /** Reports that come together share a round trip. */
  #send(keys: PartitionKeys, report: Report): Promise<Recorded> {
    let batcher = this.#batchers.get(keys);
    if (!batcher) {
      batcher = new Batcher((reports) => this.runtime.store.deliveries.record(keys, this.taker, reports));
      this.#batchers.set(keys, batcher);
    }
    return batcher.add(report);
  }

  /** A lease from a primary that may have been replaced counts as run out, so the lane goes back to be claimed. */
  #leaseStart({ keys }: Run): number {
    const { db } = this.runtime.store;
    return db.replicas.mayBeReplaced(keys) ? -Infinity : db.now();
  }

  /** Waits out an outage, since an outcome that is not stored means a second delivery. */
  #record(run: Run, report: Report): Promise<Recorded> {
    const send = (): Promise<Recorded> => {
      run.askedAt = this.#leaseStart(run);
      return this.#send(run.keys, report);
    };
    return throughOutage(send, this.#stopping.signal, this.loop.report);
  }

  /** A renewal also records what the run has finished, and ends the run with the event in hand. */
  async #renew(run: Run): Promise<void> {
    const { keys, delivery, abandon } = run;
    const askedAt = this.#leaseStart(run);
    delivery.after = [];
    const { status } = await this.#send(keys, { delivery, kind: 'working' });
    if (status === 'due') run.askedAt = Math.max(run.askedAt, askedAt);
    if (status === 'gone') abandon?.(new Error('The event is no longer for this process to handle'));
  }

  /** From now on, each run ends with the event in hand. */
  beginStop(): void {
    this.#stopping.abort();
    this.#places.clearLine();
  }

  /** Resolves when the present runs have ended. A suspect lane's does not count: it may be waiting for another subscriber. */
  ended(): Promise<unknown> {
    return Promise.all(
      [...this.#runs].flatMap(([{ delivery }, work]) => (delivery.lane.state === 'suspect' ? [] : [work])),
    );
  }

  async finish(): Promise<void> {
    await Promise.all(this.#reservations);
    const finished = this.ended();
    await pTimeout(finished, { milliseconds: TIMINGS.process.handlersTimeoutMs, message: false });
    for (const { abandon } of this.#runs.keys()) abandon?.(new Error('The process is stopping'));
    await finished;
    this.#stopRenewing();
  }
}
