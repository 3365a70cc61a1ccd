import type { Health } from '../redis/stores/deliveries/health.js';
import type { Delivery } from '../redis/stores/deliveries/leases.js';
import type { Runtime } from '../runtime.js';
import {
  afterSuccess,
  beginProbe,
  cancelProbe,
  FAILURES_TO_OPEN,
  trip,
  type Breaker,
} from '../scheduling/breaker.js';
import { sleep } from '../support/async.js';
import { Loop, type Running } from '../support/loop.js';
import { CallbackError, failureOf } from './callback.js';
import type { Recipient } from './recipient.js';
import { setPaused } from './registry.js';

/** An endpoint that answers costs little to ask, and new events should not wait long for the ones that it refuses. */
const MAX_PAUSE_FOR_REFUSALS_MS = 1000;
/** Signals only make a change show sooner. */
const REFRESH_MS = 10_000;
/** The least time between two writes, however many attempts fail. */
const REST_MS = 100;

type Change = (health: Health) => Health;

/** Keeps a subscriber's health on record. While its endpoint is down, it lets one call through at a time. */
export class HealthKeeper implements Running {
  readonly #runtime: Runtime;
  readonly #recipient: Recipient;
  readonly #loop: Loop;
  readonly #stopListening: () => void;
  readonly #failedTasks = new Set<string>();
  readonly #goneTasks = new Set<string>();
  /** What is stored, with the changes that are not stored yet. */
  #health: Health = { failing: false };
  #unsaved: Change[] = [];
  #isGone = false;
  /** When this process's last successful call began. */
  #workedAt = 0;
  #hasLooked = false;
  /** The stored error that was last held against erasures. */
  #checkedError = '';

  /** `onChange` is called when calls may have been let through again. */
  constructor(
    runtime: Runtime,
    recipient: Recipient,
    onChange: () => void,
    onError: (error: unknown) => void,
  ) {
    this.#runtime = runtime;
    this.#recipient = recipient;
    const look = async (): Promise<void> => {
      await this.#save().catch(onError);
      this.#hasLooked = true;
      onChange();
    };
    this.#loop = new Loop(REFRESH_MS, look, onError);
    this.#stopListening = runtime.store.health.onChange(
      (name) => name === recipient.name && this.#loop.wake(),
    );
  }

  /** Until then, a process that has just started does not know of a pause that another was asked for. */
  get hasLooked(): boolean {
    return this.#hasLooked;
  }

  /** How long until the next probe may go. Undefined while all calls may. */
  get probeInMs(): number | undefined {
    const { breaker } = this.#health;
    return breaker && Math.max(0, breaker.probeAt - this.#runtime.store.db.now());
  }

  #note(change: Change): void {
    this.#health = change(this.#health);
    // A full Redis takes no writes, and the last few say all that matters.
    this.#unsaved = [...this.#unsaved.slice(-20), change];
    this.#loop.wake();
  }

  noteSuccess(startedAt: number): void {
    const now = this.#runtime.store.db.now();
    this.#failedTasks.clear();
    this.#goneTasks.clear();
    this.#workedAt = startedAt;
    if (!this.#health.failing && !this.#health.breaker) return;
    this.#note((health) => {
      const breaker = afterSuccess(health.breaker, startedAt, now);
      return breaker ? health : { ...health, failing: false, breaker };
    });
  }

  noteFailure({ subject, event: { seq }, attempts }: Delivery, message: string, error: unknown): void {
    const now = this.#runtime.store.db.now();
    const failure = this.#recipient.isEndpoint ? failureOf(error, message) : undefined;
    // An event that fails again says little about the others, unless no connection could be made at all.
    const isUnconnected = error instanceof CallbackError && error.status === undefined;
    if (failure && (attempts.length === 0 || isUnconnected) && this.#failedTasks.size < FAILURES_TO_OPEN)
      this.#failedTasks.add(subject);
    if (error instanceof CallbackError && error.status === 410) this.#goneTasks.add(subject);
    else this.#goneTasks.clear();
    if (this.#goneTasks.size >= FAILURES_TO_OPEN) {
      this.#goneTasks.clear();
      this.#isGone = true;
    }

    const opens = failure?.cause === 'retry-after' || (failure && this.#failedTasks.size >= FAILURES_TO_OPEN);
    // Once the breaker has been closed by hand, it takes as many new failures to open it again.
    if (opens) this.#failedTasks.clear();
    const workedAt = this.#workedAt;
    this.#note((health) => {
      const failed = { ...health, failing: true, lastError: { message, at: now, subject, seq } };
      if (!opens && !health.breaker) return failed;
      const counted = failure ?? { cause: 'refusals', message };
      const maxPauseMs = counted.cause === 'refusals' ? MAX_PAUSE_FOR_REFUSALS_MS : undefined;
      const breaker = trip(health.breaker, counted, now, { maxPauseMs });
      return { ...failed, breaker, workedAt: health.breaker ? health.workedAt : workedAt };
    });
  }

  /** Runs `start` unless another process has this turn. It resolves to whether it found anything to call with. */
  async probe(start: () => Promise<boolean>): Promise<void> {
    const { db, health } = this.#runtime.store;
    const { name, timeoutMs } = this.#recipient;
    let ours: Breaker | undefined;
    const stored = await health.update(name, (current) => {
      const { breaker } = current ?? {};
      ours = breaker && breaker.probeAt <= db.now() ? beginProbe(breaker, db.now(), timeoutMs) : undefined;
      return current && ours && { next: { ...current, breaker: ours } };
    });
    this.#adopt(stored);
    if (!ours || (await start())) return;
    this.#note(({ breaker, ...rest }) => ({
      ...rest,
      breaker: breaker && breaker.probeAt === ours?.probeAt ? cancelProbe(breaker, db.now()) : breaker,
    }));
  }

  #adopt(stored: Health = { failing: false }): void {
    this.#health = this.#unsaved.reduce((health, change) => change(health), stored);
  }

  /** An erasure clears only the errors that are stored by then, and a handler in hand can fail later. */
  async #forgetIfErased({ subject, seq = 1, at }: NonNullable<Health['lastError']>): Promise<void> {
    const { subjects, health } = this.#runtime.store;
    const error = `${subject} ${seq} ${at}`;
    if (error === this.#checkedError) return;
    if (await subjects.isErased(subject, seq)) await health.forget(subject);
    this.#checkedError = error;
  }

  async #save(): Promise<void> {
    const { store, log, closing } = this.#runtime;
    const { name } = this.#recipient;
    const changes = this.#unsaved;
    let wasDown = false;
    const isWanted = changes.length > 0 && (await store.subscribers.get(name));
    const stored = await store.health.update(name, (current) => {
      wasDown = current?.breaker !== undefined;
      const next = changes.reduce<Health>((health, change) => change(health), current ?? { failing: false });
      return isWanted ? { next: { ...next, name } } : undefined;
    });
    this.#unsaved = this.#unsaved.filter((change) => !changes.includes(change));
    this.#adopt(stored);

    if (stored?.breaker && !wasDown)
      log.warn(
        { subscriber: name, error: stored.lastError?.message },
        'The endpoint is down or busy; it gets one call at a time',
      );
    if (wasDown && !stored?.breaker) {
      log.info({ subscriber: name }, 'The endpoint is back');
      await store.deliveries.retryNow(name, stored?.workedAt);
    }
    if (this.#isGone) {
      this.#isGone = false;
      await setPaused(this.#runtime, name, true);
      log.error(
        { subscriber: name },
        'The endpoint answers 410 Gone, so the subscriber is paused until you resume it',
      );
    }
    if (stored?.lastError) await this.#forgetIfErased(stored.lastError);
    if (changes.length > 0) await sleep(REST_MS, closing);
  }

  stop(): Promise<void> {
    this.#stopListening();
    return this.#loop.stop();
  }
}
