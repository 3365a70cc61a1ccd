import type { Delivery } from '../redis/stores/deliveries/runs.js';
import type { Runtime } from '../runtime.js';
import { afterFailure, afterSuccess, beginProbe, FAILURES_TO_OPEN } from '../scheduling/breaker.js';
import type { Loop } from '../scheduling/loop.js';
import { TIMINGS } from '../scheduling/timings.js';
import { CallbackError, failureOf } from './callback-error.js';
import type { HealthRecord } from './health-record.js';
import type { Recipient } from './recipient.js';

/** Says what attempts mean for a subscriber's health. While its endpoint is down, it lets one call through at a time. */
export class EndpointBreaker {
  readonly #failedTasks = new Set<string>();
  readonly #goneTasks = new Set<string>();
  /** When this process's last successful call began. */
  #workedAt = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly recipient: Recipient,
    private readonly health: HealthRecord,
    private readonly loop: Loop,
  ) {}

  /** When the next probe may go. Undefined while all calls may. */
  get probeAt(): number | undefined {
    return this.health.current.breaker?.probeAt;
  }

  noteSuccess(startedAt: number): void {
    this.#failedTasks.clear();
    this.#goneTasks.clear();
    this.#workedAt = startedAt;
    const { failing, breaker: before, workedAt } = this.health.current;
    if (!failing && !before) return;
    const { db, deliveries } = this.runtime.store;
    const now = db.now();
    this.health.change((health) => {
      const breaker = afterSuccess(health.breaker, startedAt, now);
      return breaker ? health : { ...health, failing: false, breaker };
    });
    // Only the events that first failed during the outage need not sit out their backoff.
    if (before && !this.health.current.breaker)
      void deliveries.retryNow(this.recipient.name, workedAt, startedAt).catch(this.loop.report);
  }

  noteFailure({ subject, event: { seq }, attempts }: Delivery, message: string, error: unknown): void {
    const { endpoint } = this.recipient;
    const now = this.runtime.store.db.now();
    const failure = endpoint && failureOf(error, message);
    // An event that fails again says little about the others, unless no connection could be made at all.
    const isUnconnected = error instanceof CallbackError && error.status === undefined;
    if (failure && (attempts.length === 0 || isUnconnected)) this.#failedTasks.add(subject);
    if (error instanceof CallbackError && error.status === 410) this.#goneTasks.add(subject);
    else this.#goneTasks.clear();
    if (this.#goneTasks.size >= FAILURES_TO_OPEN) {
      this.#goneTasks.clear();
      void endpoint?.onGone().catch(this.loop.report);
    }

    const opens = failure?.cause === 'retry-after' || this.#failedTasks.size >= FAILURES_TO_OPEN;
    // Once the breaker has been closed by hand, it takes as many new failures to open it again.
    if (opens) this.#failedTasks.clear();
    const workedAt = this.#workedAt;
    this.health.change((health) => {
      const failed = { ...health, failing: true, lastError: { message, at: now, subject, seq } };
      if (!opens && !health.breaker) return failed;
      const counted = failure ?? { cause: 'refusals', message };
      const maxPauseMs = counted.cause === 'refusals' ? TIMINGS.breaker.refusalsMaxMs : undefined;
      const breaker = afterFailure(health.breaker, counted, now, { maxPauseMs });
      return { ...failed, breaker, workedAt: health.breaker ? health.workedAt : workedAt };
    });
  }

  /** Calls `start` under a lease, unless another process is probing. It resolves to the probe's end, if it had an event to send. */
  async probe(start: () => Promise<{ ended: Promise<unknown> } | undefined>): Promise<void> {
    const { store, leases } = this.runtime;
    const { name } = this.recipient;
    const set = { slot: store.db.registry, key: store.db.registry.probe(name) };
    await store.dueSets.nextDue(set, name);
    const { taken, until } = await store.dueSets.take(set, 1);
    if (taken.length === 0) return;
    const lease = leases.hold(set, name, until);
    let call: Awaited<ReturnType<typeof start>>;
    try {
      // Another process may just have probed.
      await this.health.sync();
      const now = store.db.now();
      call = (this.probeAt ?? Infinity) <= now ? await start() : undefined;
      if (call)
        this.health.change((health) => ({
          ...health,
          breaker: health.breaker && beginProbe(health.breaker, now),
        }));
    } finally {
      void Promise.resolve(call?.ended)
        .then(() => this.health.sync())
        .finally(() => lease.end(Infinity))
        .catch(this.loop.report);
    }
  }
}
