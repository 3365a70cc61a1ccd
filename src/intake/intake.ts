import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import type { Store } from '../redis/store.js';
import { sleep } from '../support/async.js';
import type { Arrival, Gap } from '../tasks/arrival.js';
import { Headroom, SMALL_BYTES, type Unpacked } from './headroom.js';

/** What an arrival costs in Redis beside its own bytes. */
const OVERHEAD_BYTES = 500;

interface SubmitOptions {
  /** The size of its JSON, if the caller knows it. */
  bytes?: number;
  /** How long to wait for room. By default, not at all. */
  waitMs?: number;
}

/** Redis has no room for something. */
export class NoRoomError extends InboxError {
  /** Not even an empty Redis of this size would have. */
  readonly lasting: boolean;

  constructor(lasting: boolean) {
    super(
      'overloaded',
      lasting
        ? "Redis's maxmemory is too small to take this"
        : 'Redis is too close to its maxmemory to take this',
    );
    this.lasting = lasting;
  }
}

/** The gap that an error leaves in a task's content, if it refused `minBytes` or more for their size. */
export function gapOf(error: unknown, minBytes: number): Gap | undefined {
  const isForSize =
    error instanceof NoRoomError ||
    (error instanceof InboxError && /^(response_)?too_large$/.test(error.code));
  return isForSize ? { code: error.code, message: error.message, minBytes } : undefined;
}

/** The one door to the queue, for pushes, responses, fetches and the inbox's own notices. */
export class Intake {
  readonly #headroom: Headroom;

  constructor(private readonly store: Store) {
    this.#headroom = new Headroom(store);
  }

  /** By default, whether there is room for anything at all. */
  async hasRoom(bytes = OVERHEAD_BYTES): Promise<boolean> {
    await this.#headroom.refresh();
    return this.#headroom.fits(bytes);
  }

  /** The `maxmemory` of the smallest node. */
  async smallestMaxBytes(): Promise<number> {
    await this.#headroom.refresh();
    return this.#headroom.smallestMaxBytes;
  }

  /** Takes room for something that is about to be stored, or throws a `NoRoomError`. */
  async reserve(bytes: number, waitMs = 0): Promise<void> {
    const headroom = this.#headroom;
    for (const deadline = performance.now() + waitMs; ; await sleep(TIMINGS.redis.memoryFreshMs)) {
      await headroom.refresh();
      if (headroom.fits(bytes)) return headroom.take(bytes);
      const lasting = !headroom.couldEverFit(bytes);
      if (lasting || performance.now() >= deadline) throw new NoRoomError(lasting);
    }
  }

  /** Runs `unpack` if Redis has room for what it restores, and resolves to whether it did. */
  unpacking(size: Unpacked, unpack: () => Promise<void>): Promise<boolean> {
    return this.#headroom.unpacking(size, unpack);
  }

  /** Resolves once Redis has the arrival. Throws a `NoRoomError` if there would be no room to apply it. */
  async submit(
    arrival: Arrival,
    { bytes = Buffer.byteLength(JSON.stringify(arrival)), waitMs }: SubmitOptions = {},
  ): Promise<void> {
    // All times in the records are by the inbox's clock, whatever this host's says.
    arrival.receivedAt = this.store.db.now();
    const weight = bytes + OVERHEAD_BYTES;
    // These finish work that was let in earlier, or tell someone that it is stuck. The spare fifth is for them.
    const isOwed =
      (arrival.source === 'inbox' && (arrival.update.kind !== 'change' || weight <= SMALL_BYTES)) ||
      arrival.update.kind === 'fetch-failed' ||
      (arrival.source === 'response' && weight <= SMALL_BYTES);
    if (!isOwed) await this.reserve(weight, waitMs);
    await this.store.queues.add(arrival, weight);
  }
}
