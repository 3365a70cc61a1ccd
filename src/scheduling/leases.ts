// A lease is a member's due time, put off for as long as this process works on it. If the process dies, the member
// comes due again. Any write that gives the member another time ends the lease, so no wake-up is lost.
import type { DueSet, DueSets, Move } from '../redis/stores/schedule/due-sets.js';
import { Batcher } from '../support/batcher.js';
import type { Running } from '../support/running.js';
import type { Loop } from './loop.js';
import type { Runner } from './runner.js';
import { TIMINGS } from './timings.js';

export interface Lease {
  /** Aborts when the lease is lost. The work's own writes are guarded, so stopping only saves effort. */
  readonly signal: AbortSignal;
  abort(): void;
  /** Gives the member this time, if the lease still holds. Infinity removes it. With none, the lease runs out. */
  end(dueAt?: number): Promise<void>;
}

interface Held {
  member: string;
  until: number;
}

/** Renews all the leases of this process. */
export class Leases implements Running {
  readonly #renewals = new Set<() => Promise<unknown>>();
  readonly #renewing = new Set<() => Promise<unknown>>();
  readonly #moves = new Map<string, Batcher<[Held, number], boolean>>();
  #loop: Loop | undefined;
  #isStopped = false;

  constructor(
    private readonly runner: Runner,
    private readonly sets: DueSets,
  ) {}

  /** Calls `renew` several times in each lease. Returns the function that stops this. */
  keep(renew: () => Promise<unknown>): () => void {
    if (!this.#isStopped)
      this.#loop ??= this.runner.start({
        name: 'leases',
        failure: 'Cannot renew leases; trying again',
        pollMs: TIMINGS.runner.renewMs,
        run: async () => this.#renewAll(),
      });
    this.#renewals.add(renew);
    return () => void this.#renewals.delete(renew);
  }

  /** None is awaited, so that a node of a cluster that hangs costs only its own leases. */
  #renewAll(): void {
    for (const renew of this.#renewals) {
      if (this.#renewing.has(renew)) continue;
      this.#renewing.add(renew);
      void renew()
        .catch(this.#loop?.report)
        .finally(() => this.#renewing.delete(renew));
    }
  }

  /** Keeps a member that is due at `until` from coming due. */
  hold(set: DueSet, member: string, until: number): Lease {
    const held = { member, until };
    const controller = new AbortController();
    const stopRenewing = this.keep(async () => {
      const next = this.runner.clock.now() + TIMINGS.runner.leaseMs;
      if (next > held.until && !(await this.#move(set, held, next))) abort();
    });
    const abort = (): void => {
      stopRenewing();
      controller.abort();
    };
    const end = async (dueAt?: number): Promise<void> => {
      stopRenewing();
      if (dueAt !== undefined) await this.#move(set, held, dueAt);
    };
    return { signal: controller.signal, abort, end };
  }

  /** Moves go one batch after another, so that each knows the time that the last one set. */
  #move(set: DueSet, held: Held, to: number): Promise<boolean> {
    let batcher = this.#moves.get(set.key);
    if (!batcher) {
      batcher = new Batcher(async (batch) => {
        const latest = new Map(batch);
        const moves = Array.from(latest, ([{ member, until }, at]): Move => [member, until, at]);
        const areMoved = await this.sets.move(set, moves);
        const moved = new Map([...latest].filter((_, index) => areMoved[index]));
        for (const [each, at] of moved) each.until = at;
        return batch.map(([each]) => moved.has(each));
      });
      this.#moves.set(set.key, batcher);
    }
    return batcher.add([held, to]);
  }

  async stop(): Promise<void> {
    this.#isStopped = true;
    await this.#loop?.stop();
  }
}
