import { setImmediate as nextTurn } from 'node:timers/promises';
import { faultReporter } from '../config/logger.js';
import type { PartitionKeys } from '../redis/connection/keys.js';
import { isDamaged } from '../redis/connection/scripts.js';
import type { Reader } from '../redis/stores/deliveries/deliveries.js';
import type { Runtime } from '../runtime.js';
import { Bell, type Running } from '../support/loop.js';
import { HealthKeeper } from './health.js';
import type { Recipient } from './recipient.js';
import { Runs } from './runs.js';

/** Signals only make the wait shorter; a busy process looks at each partition this often anyway. */
const LOOK_MS = 1000;
const FLOOR_LOOK_MS = 50;

interface Partition {
  keys: PartitionKeys;
  /** When it is known to have work. */
  dueAt: number;
  lookedAt: number;
}

/**
 * Claims what one subscriber is owed, as it has places free. Each task is leased to one process at a time and gets
 * its events one by one, so a slow or failing task holds back nothing else.
 */
export class Deliverer implements Running {
  readonly #runtime: Runtime;
  readonly #recipient: Recipient & Reader;
  readonly #partitions: Partition[];
  readonly #runs: Runs;
  readonly #bell = new Bell();
  readonly #unsubscribes: (() => void)[];
  readonly #health: HealthKeeper;
  readonly #claiming: Promise<void>;
  readonly #onError: (error: unknown) => void;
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
    this.#partitions = db.partitions.map((keys) => ({ keys, dueAt: 0, lookedAt: 0 }));
    this.#unsubscribes = db.partitions.map((keys) => deliveries.onEvents(keys, () => this.#wake(keys)));
    this.#health = new HealthKeeper(runtime, recipient, this.#bell.ring, this.#onError);
    this.#runs = new Runs(runtime, recipient, {
      health: this.#health,
      stopping: this.#stop.signal,
      onParked: (keys) => this.#wake(keys),
      onFree: this.#bell.ring,
      onError: this.#onError,
    });
    this.#claiming = this.#claimUntilStopped();
  }

  #wake(keys: PartitionKeys): void {
    const partition = this.#partitions.find((each) => each.keys === keys) as Partition;
    partition.dueAt = Math.min(partition.dueAt, performance.now());
    this.#bell.ring();
  }

  async #claimUntilStopped(): Promise<void> {
    const { floor, store } = this.#runtime;
    while (!this.#stop.signal.aborted) {
      if (floor.isWanted || !this.#health.hasLooked) {
        await this.#bell.wait(FLOOR_LOOK_MS);
        continue;
      }
      const { probeInMs } = this.#health;
      if (probeInMs !== undefined) {
        const mayProbe = probeInMs === 0 && this.#runs.isEmpty;
        if (mayProbe)
          await floor.share(() => this.#health.probe(() => this.#claimOne())).catch(this.#onError);
        await this.#bell.wait(Math.min(this.#health.probeInMs || FLOOR_LOOK_MS, LOOK_MS));
        continue;
      }
      for (const partition of this.#partitions)
        if (store.db.tempo.isTimeToLook(partition.lookedAt, LOOK_MS))
          partition.dueAt = Math.min(partition.dueAt, performance.now());
      let { free } = this.#runs;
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
      const full = this.#runs.free <= 0;
      const pause = full
        ? LOOK_MS
        : Math.min(...this.#partitions.map(({ dueAt }) => dueAt)) - performance.now();
      if (pause > 0) await this.#bell.wait(Math.min(pause, LOOK_MS));
      // Waiting a turn lets one trip fill all the places that have just come free.
      await nextTurn();
    }
  }

  /** Claims one lane to probe with, new work first: what has failed may fail for its own sake. Resolves to whether anything was due. */
  async #claimOne(): Promise<boolean> {
    const partitions = this.#partitions.toSorted((a, b) => a.lookedAt - b.lookedAt);
    for (const only of ['untried', ''] as const) {
      for (const partition of partitions) {
        await this.#claim(partition, 1, only);
        if (!this.#runs.isEmpty) return true;
      }
    }
    return false;
  }

  async #claim(partition: Partition, limit: number, only?: 'untried' | ''): Promise<void> {
    const askedAt = performance.now();
    partition.lookedAt = askedAt;
    partition.dueAt = Infinity;
    try {
      const { claimed, dueInMs, known } = await this.#runtime.store.deliveries.claim(
        partition.keys,
        this.#runs.taker,
        limit,
        only,
      );
      partition.dueAt = Math.min(partition.dueAt, performance.now() + dueInMs);
      this.#noteWhetherKnown(known);
      for (const delivery of claimed) {
        if (isDamaged(delivery)) this.#onError(delivery.damaged);
        else this.#runs.start({ keys: partition.keys, delivery, askedAt });
      }
    } catch (error) {
      this.#onError(error);
    }
  }

  /** After a flush or a restore of Redis, a subscriber is unknown for a moment and then registers again. */
  #noteWhetherKnown(known: boolean): void {
    this.#unknownSince = known ? undefined : (this.#unknownSince ?? performance.now());
    if ((this.#unknownSince ?? Infinity) < Infinity) {
      this.#runtime.store.db.tempo.stir();
      this.#recipient.onUnknown?.();
    }
    if (performance.now() - (this.#unknownSince ?? Infinity) < 3 * LOOK_MS) return;
    this.#unknownSince = Infinity;
    this.#runtime.log.warn(
      { subscriber: this.#recipient.name },
      'The subscriber has been deleted, so its handlers get no events',
    );
  }

  async stop(): Promise<void> {
    this.#stop.abort();
    for (const unsubscribe of this.#unsubscribes) unsubscribe();
    this.#bell.ring();
    await this.#claiming;
    await this.#runs.finish();
    await this.#health.stop();
  }
}
