/**
 * Decides which deliveries a process runs together. As a rule, any number share the floor. An event that may
 * be killing the process takes it alone, so that another death can be laid to that event and to no other.
 */
export class Floor {
  #sharing = 0;
  #wanted = 0;
  #lastTurn: Promise<unknown> = Promise.resolve();
  #onEmpty: (() => void) | undefined;

  /** While it is, no new delivery may be taken. */
  get isWanted(): boolean {
    return this.#wanted > 0;
  }

  async share<T>(work: () => Promise<T>): Promise<T> {
    this.#sharing += 1;
    try {
      return await work();
    } finally {
      this.#sharing -= 1;
      if (this.#sharing === 0) this.#onEmpty?.();
    }
  }

  /** Runs `work` once all who share the floor have left it. */
  async takeAlone<T>(work: () => Promise<T>): Promise<T> {
    this.#wanted += 1;
    const turn = this.#lastTurn.then(async () => {
      while (this.#sharing > 0) await new Promise<void>((resolve) => (this.#onEmpty = resolve));
      return work();
    });
    this.#lastTurn = Promise.allSettled([turn]);
    try {
      return await turn;
    } finally {
      this.#wanted -= 1;
    }
  }
}
