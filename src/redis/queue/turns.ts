import { sleep } from '../../support/async.js';

/** A worker that is behind takes ever more at once, which costs less for each push, while a turn stays this short. */
const TURN_MS = 100;
/** Applying takes several times the size for a moment, so a Redis that is nearly full gets the least. */
const MIN_TURN_BYTES = 48 << 10;
const MAX_TURN_BYTES = 1 << 20;
/** After a turn of this many arrivals, the next waits for more, so that a task's chunks share their writes. */
const BUSY_ARRIVALS = 16;
const BUSY_TURN_MS = 60;

/** Decides when a partition's next turn of applying begins, and how much it takes. */
export class Turns {
  #bytes = MIN_TURN_BYTES;
  #nextAt = 0;

  /** Resolves, once the turn may begin, to the bytes that it may take. */
  async next(hasRoom: (bytes: number) => Promise<boolean>): Promise<number> {
    if (this.#bytes > MIN_TURN_BYTES && !(await hasRoom(this.#bytes))) this.#bytes = MIN_TURN_BYTES;
    if (this.#nextAt > performance.now()) await sleep(this.#nextAt - performance.now());
    return this.#bytes;
  }

  /** Learns from a turn that has just ended. `startedAt` is by `performance.now()`. */
  noteEnd(startedAt: number, arrivals: number, bytes: number): void {
    this.#nextAt = arrivals >= BUSY_ARRIVALS && bytes < this.#bytes / 2 ? startedAt + BUSY_TURN_MS : 0;
    const fitting = Math.min(2, TURN_MS / (performance.now() - startedAt)) * bytes;
    this.#bytes = Math.min(Math.max(fitting, MIN_TURN_BYTES), MAX_TURN_BYTES);
  }
}
