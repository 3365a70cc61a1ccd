import { TIMINGS } from '../../scheduling/timings.js';
import { sleep } from '../../support/async.js';
import type { Arrival } from '../../tasks/arrival.js';

/** Applying takes several times the size for a moment, so a Redis that is nearly full gets the least. */
const MIN_BYTES = 48 << 10;
const MAX_BYTES = 1 << 20;
/** After a batch with this many chunks, the next waits for more, so that a task's chunks share their writes. */
const MANY_CHUNKS = 16;

/** Some agents stream their text as statuses, so any further news of the same task counts as a chunk too. */
function countChunks(arrivals: Arrival[]): number {
  const others = arrivals.filter((arrival) => arrival?.update?.kind !== 'artifact');
  return arrivals.length - new Set(others.map((arrival) => arrival?.update?.taskId)).size;
}

/** Decides when a partition's next batch of jobs begins, and how much it takes. */
export class BatchSizer {
  #bytes = MIN_BYTES;
  #nextAt = 0;

  /** Resolves, once the batch may begin, to the bytes that it may take. */
  async next(hasRoom: (bytes: number) => Promise<boolean>): Promise<number> {
    if (this.#bytes > MIN_BYTES && !(await hasRoom(this.#bytes))) this.#bytes = MIN_BYTES;
    if (this.#nextAt > performance.now()) await sleep(this.#nextAt - performance.now());
    return this.#bytes;
  }

  /** Learns from a batch that has just ended. `startedAt` is by `performance.now()`. */
  noteEnd(startedAt: number, arrivals: Arrival[], bytes: number): void {
    this.#nextAt =
      countChunks(arrivals) >= MANY_CHUNKS && bytes < this.#bytes / 2
        ? startedAt + TIMINGS.apply.gatherMs
        : 0;
    const fitting = Math.min(2, TIMINGS.apply.batchMs / (performance.now() - startedAt)) * bytes;
    this.#bytes = Math.min(Math.max(fitting, MIN_BYTES), MAX_BYTES);
  }
}
