import { InboxError } from '../errors.js';
import type { MemoryUse } from '../redis/deployment.js';
import type { Store } from '../redis/store.js';
import { Loop, type Running } from '../support/loop.js';

/** At `maxmemory` the workers cannot write, so nothing would ever drain. Pushes are refused well below it. */
const MAX_SHARE = 0.8;
/** An artifact is stored three times, as parts and in two events. Its job and the commit's buffers come on top. */
const GROWTH = 8;

/** Refuses pushes that Redis would have no room to apply. */
export class Headroom implements Running {
  readonly #store: Store;
  readonly #loop: Loop;
  /** What can still be queued, less what has been since the last look. */
  #bytesLeft = Infinity;
  #admittedBytes = 0;

  constructor(store: Store) {
    this.#store = store;
    // Without an answer there is no limit to keep; a Redis that is away refuses pushes by itself.
    this.#loop = new Loop(
      250,
      () => this.#measure(),
      () => undefined,
    );
  }

  async #measure(): Promise<void> {
    const admittedBefore = this.#admittedBytes;
    const nodes = await this.#store.deployment.memory();
    const room = ({ usedBytes, maxBytes = Infinity }: MemoryUse): number => maxBytes * MAX_SHARE - usedBytes;
    const free = Math.min(...nodes.map(room)) * nodes.length;
    const queued = free === Infinity ? 0 : await this.#store.queues.weight();
    this.#bytesLeft = free / GROWTH - queued - (this.#admittedBytes - admittedBefore);
  }

  admit(bytes: number): void {
    if (bytes > this.#bytesLeft)
      throw new InboxError('overloaded', 'Redis is too close to its maxmemory to take this');
    this.#bytesLeft -= bytes;
    this.#admittedBytes += bytes;
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }
}
