import type { Running } from '../support/running.js';
import { messageOf } from '../support/text.js';
import { backoff } from './backoff.js';
import type { Clock } from './clock.js';
import { TIMINGS } from './timings.js';

export interface LoopSpec {
  /** Shown in the overview and the metrics. */
  name: string;
  /** The log's message when it fails, with any fields. */
  failure: string;
  fields?: object;
  /** The longest time between two polls, if that is shorter than the runner's. */
  pollMs?: number;
  /** Subscribes to its signals, and returns the functions that unsubscribe. */
  listen?(loop: Loop): (() => void)[];
  /** Whether work that a run has started, and did not wait for, is still going on. */
  isBusy?(): boolean;
  /** May resolve to when it must run next. `isPoll`: signals may have been lost, so what it remembers may be stale. */
  run(isPoll: boolean): Promise<number | void>;
}

/** What a loop has from the runner. */
interface Surroundings {
  clock: Clock;
  pollMs(): number;
  onError(error: unknown): void;
  onStop(): void;
}

/** Runs at once, and then at each poll, at the time that it asks for, and when it is woken. Never twice at a time. */
export class Loop implements Running {
  readonly #unsubscribes: (() => void)[];
  #dueAt = Infinity;
  #pollAt = 0;
  #failures = 0;
  #fault: { since: number; until: number; error: string } | undefined;
  #cancelTimer: (() => void) | undefined;
  #running: Promise<void> | undefined;
  #isStopped = false;

  constructor(
    private readonly spec: LoopSpec,
    private readonly surroundings: Surroundings,
  ) {
    this.#unsubscribes = spec.listen?.(this) ?? [];
    this.wake();
  }

  get name(): string {
    return this.spec.name;
  }

  /** Undefined while it is healthy. */
  get fault(): { since: number; error: string } | undefined {
    return this.#fault && this.#fault.until > this.surroundings.clock.now() ? this.#fault : undefined;
  }

  /** Whether it has nothing to do until time passes or a signal comes. */
  get isIdle(): boolean {
    return !this.#running && this.#dueAt > this.surroundings.clock.now() && !this.spec.isBusy?.();
  }

  readonly wake = (): void => this.wakeAt(0);

  readonly poll = (): void => {
    this.#pollAt = 0;
    this.wake();
  };

  wakeAt(time: number): void {
    if (time >= this.#dueAt) return;
    this.#dueAt = time;
    if (!this.#running) this.#setTimer();
  }

  /** For a failure of work that a run has started and does not wait for. */
  readonly report = (error: unknown): void => this.#noteFault(error, TIMINGS.runner.failingMs);

  #noteFault(error: unknown, forMs: number): void {
    const now = this.surroundings.clock.now();
    this.#fault = { since: this.fault?.since ?? now, until: now + forMs, error: messageOf(error) };
    this.surroundings.onError(error);
  }

  #setTimer(): void {
    const { clock } = this.surroundings;
    this.#cancelTimer?.();
    if (this.#isStopped) return;
    const start = (): void => void (this.#running = this.#run());
    const ms = clock.realMs(this.#dueAt - clock.now());
    if (ms > 0) {
      // A timer can fire a millisecond early, and the run would then find nothing due.
      const timer = setTimeout(start, ms + 1);
      this.#cancelTimer = () => clearTimeout(timer);
    } else {
      const immediate = setImmediate(start);
      this.#cancelTimer = () => clearImmediate(immediate);
    }
  }

  async #run(): Promise<void> {
    const { clock } = this.surroundings;
    const pollMs = Math.min(this.spec.pollMs ?? Infinity, this.surroundings.pollMs());
    // The second test is for a clock that has been set back.
    const isPoll = this.#pollAt <= clock.now() || this.#pollAt > clock.now() + pollMs;
    if (isPoll) this.#pollAt = clock.now() + pollMs;
    this.#dueAt = Infinity;
    // Lets `#running` be set before the run can wake the loop.
    await Promise.resolve();
    let next: number;
    try {
      next = (await this.spec.run(isPoll)) ?? Infinity;
      this.#failures = 0;
      if (this.#fault?.until === Infinity) this.#fault = undefined;
    } catch (error) {
      if (!this.#isStopped) this.#noteFault(error, Infinity);
      next = clock.now() + backoff(this.#failures++, TIMINGS.runner.retry);
    }
    this.#dueAt = Math.min(this.#dueAt, next, this.#pollAt);
    if (this.#failures > 0) this.#pollAt = 0;
    this.#running = undefined;
    this.#setTimer();
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#cancelTimer?.();
    for (const unsubscribe of this.#unsubscribes) unsubscribe();
    await this.#running;
    this.surroundings.onStop();
  }
}
