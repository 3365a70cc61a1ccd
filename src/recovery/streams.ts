import { faultReporter } from '../config/logger.js';
import { PartitionKeys } from '../redis/connection/keys.js';
import type { Runtime } from '../runtime.js';
import { Loop, type Running } from '../support/loop.js';
import { followStream } from './stream-reader.js';

const LOOK_MS = 500;
/** How long a stream stays with a worker that has died. */
const LEASE_MS = 8000;
const RENEW_MS = 2000;
/** How many streams one look opens in each partition, so that a restart does not open thousands at once. */
const TAKEN_AT_ONCE = 50;

interface Held {
  controller: AbortController;
  until: number;
}

/** Holds tasks' streams under leases, up to this process's cap. Tasks that nobody holds are polled. */
export class StreamHolder implements Running {
  readonly #runtime: Runtime;
  readonly #held = new Map<string, Held>();
  readonly #loop: Loop;
  readonly #onError: (error: unknown) => void;
  readonly #stopListening: () => void;
  #renewedAt = 0;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#onError = faultReporter(runtime.log, 'Cannot hold streams; trying again');
    this.#loop = new Loop(LOOK_MS, () => this.#look(), this.#onError, runtime.store.db.tempo);
    this.#stopListening = runtime.store.schedule.onUrgentFetch(this.#loop.wake);
  }

  #leasesIn(keys: PartitionKeys): [string, number][] {
    const { db } = this.#runtime.store;
    return [...this.#held].flatMap(([subject, { until }]) =>
      db.partitionFor(subject) === keys ? [[subject, until] as [string, number]] : [],
    );
  }

  async #look(): Promise<void> {
    const { store, settings } = this.#runtime;
    // The leases must be renewed in time.
    if (this.#held.size > 0) store.db.tempo.stir();
    const renews = performance.now() - this.#renewedAt > RENEW_MS;
    if (renews) this.#renewedAt = performance.now();
    for (const keys of store.db.partitions) {
      const leases = renews ? this.#leasesIn(keys) : [];
      const room = Math.min(settings.maxStreams - this.#held.size, TAKEN_AT_ONCE);
      const until = store.db.now() + LEASE_MS;
      const { lost, taken } = await store.schedule.holdStreams(keys, leases, room, until);
      for (const [subject] of leases) Object.assign(this.#held.get(subject) ?? {}, { until });
      for (const subject of lost) this.#drop(subject);
      for (const subject of taken) this.#hold(subject, until);
    }
  }

  #drop(subject: string): void {
    this.#held.get(subject)?.controller.abort();
    this.#held.delete(subject);
    this.#runtime.metrics.openStreams.set(this.#held.size);
  }

  #hold(subject: string, until: number): void {
    this.#drop(subject);
    const held = { controller: new AbortController(), until };
    this.#held.set(subject, held);
    this.#runtime.metrics.openStreams.set(this.#held.size);
    // If this fails, the lease runs out and the stream is taken again.
    void followStream(this.#runtime, subject, held.controller.signal)
      .catch((error: unknown) => held.controller.signal.aborted || this.#onError(error))
      .finally(() => this.#held.get(subject) === held && this.#drop(subject));
  }

  /** Ends the leases too, so that another worker takes over at once. */
  async stop(): Promise<void> {
    const { db, schedule } = this.#runtime.store;
    this.#stopListening();
    await this.#loop.stop();
    const leases = db.partitions
      .map((keys) => [keys, this.#leasesIn(keys)] as const)
      .filter(([, held]) => held.length > 0);
    for (const subject of this.#held.keys()) this.#drop(subject);
    await Promise.all(
      leases.map(([keys, held]) => schedule.holdStreams(keys, held, 0, db.now()).catch(this.#onError)),
    );
  }
}
