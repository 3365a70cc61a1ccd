/** How long a process stays busy after the last sign of work. */
const BUSY_MS = 3000;
/** How often a process at rest looks for work. It finds what a dead process left, or what a lost signal was about. */
export const REST_MS = 10_000;

/** Lets a process's loops look less often while nothing is going on, since some hosts bill by the command. */
export class Tempo {
  #busyUntil = performance.now() + BUSY_MS;
  #dueAt = Infinity;
  /** Without signals, looking is the only way to hear of work. */
  hasSignals = true;

  /** Something is going on. */
  stir(): void {
    this.#busyUntil = performance.now() + BUSY_MS;
  }

  /** Something comes due. Each look must say so again, since only the earliest time is kept. */
  expect(inMs: number): void {
    this.#dueAt = Math.min(this.#dueAt, performance.now() + inMs);
  }

  /** For a loop that looks every `busyMs` while the process is busy. `lookedAt` is by `performance.now()`. */
  isTimeToLook(lookedAt: number, busyMs: number): boolean {
    const now = performance.now();
    if (now >= this.#dueAt) {
      this.#dueAt = Infinity;
      this.stir();
    }
    return now - lookedAt >= (now < this.#busyUntil || !this.hasSignals ? busyMs : REST_MS);
  }
}
