import type { Health } from '../redis/stores/deliveries/health.js';
import type { Runtime } from '../runtime.js';
import { sleep } from '../support/async.js';
import { Loop, type Running } from '../support/loop.js';
import { CallbackError } from './callback.js';
import type { Recipient } from './recipient.js';
import { setPaused } from './registry.js';

/** One task's failures may be that task's fault. This many tasks' in a row are the endpoint's. */
const TASKS_IN_A_ROW = 5;
const FIRST_PAUSE_MS = 500;
const MAX_PAUSE_MS = 15_000;
const MAX_HOLD_MS = 900_000;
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
    const { down } = this.#health;
    return down && Math.max(0, down.probeAt - this.#runtime.store.db.now());
  }

  #note(change: Change): void {
    this.#health = change(this.#health);
    // A full Redis takes no writes, and the last few say all that matters.
    this.#unsaved = [...this.#unsaved.slice(-20), change];
    this.#loop.wake();
  }

  noteSuccess(): void {
    this.#failedTasks.clear();
    this.#goneTasks.clear();
    if (!this.#health.failing && !this.#health.down) return;
    const now = this.#runtime.store.db.now();
    // A call that left before a 429 came does not end the pause that it asked for.
    this.#note((health) =>
      (health.down?.heldUntil ?? 0) > now ? health : { ...health, failing: false, down: undefined },
    );
  }

  noteFailure(subject: string, seq: number, message: string, error: unknown): void {
    const now = this.#runtime.store.db.now();
    const { status, retryAfterMs = 0 } =
      error instanceof CallbackError ? error : ({} as Partial<CallbackError>);
    if (this.#failedTasks.size < TASKS_IN_A_ROW) this.#failedTasks.add(subject);
    if (status === 410) this.#goneTasks.add(subject);
    else this.#goneTasks.clear();
    if (this.#goneTasks.size >= TASKS_IN_A_ROW) {
      this.#goneTasks.clear();
      this.#isGone = true;
    }

    const isDown = this.#recipient.isEndpoint && (status === 429 || this.#failedTasks.size >= TASKS_IN_A_ROW);
    this.#note(({ down }) => {
      const failed = { failing: true, lastError: { message, at: now, subject, seq } };
      if (!isDown && !down) return failed;
      const { probes = 0, heldUntil = 0 } = down ?? {};
      const pauseMs = Math.min(FIRST_PAUSE_MS * 2 ** probes, MAX_PAUSE_MS);
      const until =
        status === 429
          ? Math.max(heldUntil, now + Math.min(retryAfterMs || pauseMs, MAX_HOLD_MS))
          : heldUntil;
      return { ...failed, down: { probes, heldUntil: until, probeAt: Math.max(now + pauseMs, until) } };
    });
  }

  /** Runs `start` unless another process has this turn. It resolves to whether it found anything to call with. */
  async probe(start: () => Promise<boolean>): Promise<void> {
    const { db, health } = this.#runtime.store;
    const { name, timeoutMs } = this.#recipient;
    // The call's outcome sets the next time. This one is for a process that dies first.
    const probeAt = db.now() + timeoutMs + MAX_PAUSE_MS;
    let isOurs = false;
    const stored = await health.update(name, (current) => {
      const { down } = current ?? {};
      isOurs = down !== undefined && down.probeAt <= db.now();
      return current && down && isOurs
        ? { next: { ...current, down: { ...down, probeAt, probes: down.probes + 1 } } }
        : undefined;
    });
    this.#adopt(stored);
    if (!isOurs || (await start())) return;
    this.#note(({ down, ...rest }) => ({
      ...rest,
      down:
        down?.probeAt === probeAt
          ? { ...down, probeAt: db.now() + FIRST_PAUSE_MS, probes: down.probes - 1 }
          : down,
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
      wasDown = current?.down !== undefined;
      const next = changes.reduce<Health>((health, change) => change(health), current ?? { failing: false });
      return isWanted ? { next: { ...next, name } } : undefined;
    });
    this.#unsaved = this.#unsaved.filter((change) => !changes.includes(change));
    this.#adopt(stored);

    if (stored?.down && !wasDown)
      log.warn(
        { subscriber: name, error: stored.lastError?.message },
        'The endpoint is down or busy; it gets one call at a time',
      );
    if (wasDown && !stored?.down) {
      log.info({ subscriber: name }, 'The endpoint is back');
      await store.deliveries.retryNow(name);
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
