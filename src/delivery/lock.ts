/**
 * Any number of deliveries share this lock. An event that may be crashing the process takes it alone, so that another
 * crash can be blamed on that event and on no other.
 */
export class DeliveryLock {
  #sharers = 0;
  #onUnshared: (() => void) | undefined;
  #lastAlone: Promise<unknown> = Promise.resolve();
  #wanted = 0;

  /** While it is, no new delivery may be claimed. */
  get isWantedAlone(): boolean {
    return this.#wanted > 0;
  }

  share<T>(work: () => Promise<T>): Promise<T> {
    const working = work();
    this.#sharers += 1;
    working.then(this.#leave, this.#leave);
    return working;
  }

  readonly #leave = (): void => {
    this.#sharers -= 1;
    if (this.#sharers === 0) this.#onUnshared?.();
  };

  takeAlone<T>(work: () => Promise<T>): Promise<T> {
    this.#wanted += 1;
    const working = this.#lastAlone.then(async () => {
      while (this.#sharers > 0) await new Promise<void>((resolve) => (this.#onUnshared = resolve));
      return work();
    });
    this.#lastAlone = Promise.allSettled([working]);
    return working.finally(() => (this.#wanted -= 1));
  }
}
