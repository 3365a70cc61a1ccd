// How an event reaches a handler:
//   1. `commit.lua` opens a lane for each subscriber that wants the event.
//   2. If the subscriber is in the committing process and has room, the commit leases the lane to it (`handovers.ts`).
//      Otherwise it is signaled, and its `Deliverer`, below, claims due lanes as it has places free.
//   3. `runs.ts` takes each lane's events in turn, and `attempt.ts` hands each to the handler or the callback.
//   4. `lane.ts` decides what the outcome means for the lane, and `record.lua` stores that and leases the next events.
// A lane is with one process at a time, so a task's events stay in order, and a failing task holds back no other.
import type { PartitionKeys } from '../redis/connection/keys.js';
import { isDamaged } from '../redis/connection/scripts.js';
import type { Offer } from '../redis/stores/deliveries/offers.js';
import type { Runtime } from '../runtime.js';
import type { Loop } from '../scheduling/loop.js';
import { TIMINGS } from '../scheduling/timings.js';
import type { Running } from '../support/running.js';
import { EndpointBreaker } from './endpoint-breaker.js';
import { HealthRecord } from './health-record.js';
import type { Recipient } from './recipient.js';
import { Runs } from './runs.js';

/** A subscriber is unknown for a moment after a flush or a restore of Redis. After this many claims, it was deleted. */
const CLAIMS_WHILE_UNKNOWN = 4;

interface Partition {
  keys: PartitionKeys;
  /** When it is known to have work. */
  dueAt: number;
  claimedAt: number;
}

export class Deliverer implements Running {
  readonly #partitions: Partition[];
  readonly #health: HealthRecord;
  readonly #breaker: EndpointBreaker;
  readonly #runs: Runs;
  readonly #loop: Loop;
  readonly #stopOffering: () => void;
  #unknownClaims = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly recipient: Recipient,
  ) {
    const { db, deliveries, health } = runtime.store;
    const { name } = recipient;
    this.#partitions = db.partitions.map((keys) => ({ keys, dueAt: 0, claimedAt: 0 }));
    this.#loop = runtime.runner.start({
      name: `deliver:${name}`,
      failure: 'Cannot deliver events; trying again',
      fields: { subscriber: name },
      listen: () => [
        ...db.partitions.map((keys) => deliveries.onOwed(keys, name, () => this.#expect(keys, db.now()))),
        health.onChange((changed) => changed === name && this.#health.noteChanged()),
      ],
      isBusy: () => !this.#runs.isEmpty,
      run: (isPoll) => this.#run(isPoll),
    });
    this.#health = new HealthRecord(runtime, name, this.#loop);
    this.#breaker = new EndpointBreaker(runtime, recipient, this.#health, this.#loop);
    this.#runs = new Runs(runtime, recipient, this.#breaker, this.#loop, (keys, at) =>
      this.#expect(keys, at),
    );
    this.#stopOffering = runtime.handovers.add((keys, most, committed) => this.#offer(keys, most, committed));
  }

  #offer(keys: PartitionKeys, most: number, committed: Promise<void>): Offer | undefined {
    const { deliveryLock: lock, store } = this.runtime;
    const askedAt = store.db.now();
    const places = Math.min(most, this.#runs.room);
    // New events must not pass older ones that wait for a place.
    const isBehind = this.#nextDueAt <= askedAt;
    if (places <= 0 || isBehind || lock.isWantedAlone || this.#breaker.probeAt !== undefined)
      return undefined;
    if (store.db.replicas.mayBeReplaced(keys)) return undefined;
    void this.#runs.reserve(places, committed);
    return {
      taker: this.#runs.taker,
      places,
      take: (delivery) => this.#runs.start({ keys, delivery, askedAt }, true),
    };
  }

  #expect(keys: PartitionKeys, at: number): void {
    const partition = this.#partitions.find((each) => each.keys === keys) as Partition;
    partition.dueAt = Math.min(partition.dueAt, at);
    if (this.#runs.free > 0) this.#loop.wakeAt(at);
  }

  async #run(isPoll: boolean): Promise<number> {
    const { db } = this.runtime.store;
    if (isPoll)
      for (const partition of this.#partitions) partition.dueAt = Math.min(partition.dueAt, db.now());
    // First, so that a process which has just started knows of a pause that another was asked for.
    if (isPoll || this.#health.syncAt <= db.now()) await this.#health.sync().catch(this.#loop.report);
    return Math.min(await this.#claimDue(), this.#health.syncAt);
  }

  get #nextDueAt(): number {
    return Math.min(...this.#partitions.map(({ dueAt }) => dueAt));
  }

  /** Resolves to when there is more to claim. */
  async #claimDue(): Promise<number> {
    const { deliveryLock: lock, store } = this.runtime;
    const now = store.db.now();
    const { probeAt } = this.#breaker;
    if (lock.isWantedAlone) return now + TIMINGS.delivery.runMs;
    if (probeAt !== undefined) {
      const at = Math.max(probeAt, this.#nextDueAt);
      if (at > now) return at;
      if (this.#runs.isEmpty) await lock.share(() => this.#breaker.probe(() => this.#claimOne()));
      return now + TIMINGS.breaker.probes.firstMs;
    }

    let { free } = this.#runs;
    const due = this.#partitions.filter(({ dueAt }) => dueAt <= now).sort((a, b) => a.dueAt - b.dueAt);
    const claims = due.map(async (partition, index) => {
      const share = Math.ceil(free / (due.length - index));
      free -= share;
      if (share > 0) await this.#runs.reserve(share, this.#claim(partition, share));
    });
    await Promise.all(claims);
    return this.#runs.free > 0 ? this.#nextDueAt : Infinity;
  }

  /** Claims one lane to probe with, new work first: what has failed may fail for its own sake. */
  async #claimOne(): Promise<{ ended: Promise<unknown> } | undefined> {
    const partitions = this.#partitions.toSorted((a, b) => a.claimedAt - b.claimedAt);
    for (const only of ['untried', ''] as const) {
      for (const partition of partitions) {
        await this.#claim(partition, 1, only);
        if (!this.#runs.isEmpty) return { ended: this.#runs.ended() };
      }
    }
    return undefined;
  }

  async #claim(partition: Partition, limit: number, only?: 'untried' | ''): Promise<void> {
    const { db, deliveries } = this.runtime.store;
    const { keys } = partition;
    const askedAt = (partition.claimedAt = db.now());
    let nextAt = askedAt + TIMINGS.delivery.rereadMs;
    partition.dueAt = Infinity;
    try {
      // A replaced primary would offer events that other processes have long since handled.
      await db.replicas.ruleOutFailover(keys);
      const { claims, dueAt, isKnown } = await deliveries.claim(keys, this.#runs.taker, limit, only);
      if (isKnown) this.#unknownClaims = 0;
      if (isKnown || !this.#noteUnknown()) nextAt = dueAt;
      for (const { delivery, isLeased } of claims) {
        if (isDamaged(delivery)) this.#loop.report(delivery.damaged);
        else this.#runs.start({ keys, delivery, askedAt }, isLeased);
      }
    } catch (error) {
      this.#loop.report(error);
    }
    // Not earlier than now, so that the partitions that have work alternate.
    partition.dueAt = Math.min(partition.dueAt, Math.max(nextAt, db.now()));
  }

  /** Returns whether the subscriber may yet be registered again. */
  #noteUnknown(): boolean {
    const limit = CLAIMS_WHILE_UNKNOWN * this.#partitions.length;
    this.#unknownClaims += 1;
    if (this.#unknownClaims < limit) this.recipient.onUnknown?.();
    if (this.#unknownClaims === limit)
      this.runtime.log.warn(
        { subscriber: this.recipient.name },
        'The subscriber has been deleted, so its handlers get no events',
      );
    return this.#unknownClaims < limit;
  }

  async stop(): Promise<void> {
    this.#stopOffering();
    this.#runs.beginStop();
    await this.#loop.stop();
    await this.#runs.finish();
    // The connection reports its own faults.
    if (this.#health.syncAt < Infinity) await this.#health.sync().catch(() => undefined);
  }
}
