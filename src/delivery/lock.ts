/**
 * Any number of deliveries share this lock. An event that may be crashing the process takes it alone, so that another
 * crash can be blamed on that event and on no other.
 */
export class DeliveryLock {
  readonly #sharers = new Set<Promise<unknown>>();
  #lastAlone: Promise<unknown> = Promise.resolve();
  #wanted = 0;

  /** While it is, no new delivery may be claimed. */
  get isWantedAlone(): boolean {
    return this.#wanted > 0;
  }

  share<T>(work: () => Promise<T>): Promise<T> {
    const working = work().finally(() => this.#sharers.delete(working));
    this.#sharers.add(working);
    return working;
  }

  takeAlone<T>(work: () => Promise<T>): Promise<T> {
    this.#wanted += 1;
    const working = this.#lastAlone.then(async () => {
      while (this.#sharers.size > 0) await Promise.allSettled(this.#sharers);
      return work();
    });
    this.#lastAlone = Promise.allSettled([working]);
    return working.finally(() => (this.#wanted -= 1));
  }
}
