import type { MemoryUse } from '../redis/stores/server.js';
import type { Store } from '../redis/store.js';
import { TIMINGS } from '../scheduling/timings.js';
import { sleep } from '../support/async.js';
import { InboxError } from '../support/errors.js';

/** At `maxmemory` the workers cannot write, so nothing would ever drain. News is refused well below it. */
const SHARE_FOR_SMALL = 0.8;
/** Large things stop sooner, so that they cannot crowd out the statuses that end tasks. */
const SHARE_FOR_LARGE = 0.75;
export const SMALL_BYTES = 16_384;
/** What an arrival costs in Redis beside its own bytes. */
export const OVERHEAD_BYTES = 500;
/** Content is stored once, but on its way it is also in its job, in Lua and in Redis's buffers. */
const GROWTH = 8;

/** Unpacking stops sooner still, so that late news for many ended tasks cannot crowd out pushes. */
const SHARE_FOR_UNPACKED = 0.65;
/** News that has waited long may be what fills Redis, so it can go further, though slowly enough to be packed again. */
const SHARE_FOR_OVERDUE = 0.85;
const OVERDUE_SHARE_PER_MS = 0.01 / 60_000;
/** Unpacking writes one piece at a time. While it is written, a piece is also in Lua and in Redis's buffers. */
const PIECE_COPIES = 3;

/** What a pack takes once it is unpacked. */
export interface Unpacked {
  bytes: number;
  largestPiece: number;
  isOverdue: boolean;
}

/** Redis has no room for something. */
export class NoRoomError extends InboxError {
  /** Not even an empty Redis of this size would have. */
  readonly lasting: boolean;

  constructor(
    lasting: boolean,
    message = lasting
      ? "Redis's maxmemory is too small to take this"
      : 'Redis is too close to its maxmemory to take this',
  ) {
    super('overloaded', message);
    this.lasting = lasting;
  }
}

/** Knows how much more Redis has room to apply. */
export class Headroom {
  #nodes: Required<MemoryUse>[] = [];
  /** What was queued at the last reading, and what this process has admitted since. */
  #queuedBytes = 0;
  /** What this process is unpacking now. */
  #unpackingBytes = 0;
  #nextOverdueAt = 0;
  #freshUntil = 0;
  #measuring: Promise<void> | undefined;

  constructor(protected readonly store: Store) {}

  /** Undefined if the last reading is recent, which spares most pushes a wait. */
  #refresh(): Promise<void> | undefined {
    if (performance.now() < this.#freshUntil) return undefined;
    return (this.#measuring ??= this.#measure().finally(() => (this.#measuring = undefined)));
  }

  async #measure(): Promise<void> {
    const limited = async (): Promise<Required<MemoryUse>[]> =>
      (await this.store.server.memory()).filter(
        (node): node is Required<MemoryUse> => node.maxBytes !== undefined,
      );
    // The queue is weighed first: a job that is applied between the two readings then counts twice, not never.
    const hasLimit = this.#nodes.length > 0 || (await limited()).length > 0;
    const queued = hasLimit ? await this.store.queues.weight() : 0;
    this.#nodes = hasLimit ? await limited() : [];
    this.#queuedBytes = queued;
    this.#freshUntil =
      performance.now() + (hasLimit ? TIMINGS.redis.memoryFreshMs : TIMINGS.redis.unlimitedMemoryFreshMs);
  }

  #capacity(bytes: number, usedBy: (node: MemoryUse) => number): number {
    const share = bytes > SMALL_BYTES ? SHARE_FOR_LARGE : SHARE_FOR_SMALL;
    return Math.min(...this.#nodes.map((node) => node.maxBytes * share - usedBy(node))) / GROWTH;
  }

  /** By default, whether there is room for anything at all. */
  async hasRoom(bytes = OVERHEAD_BYTES): Promise<boolean> {
    await this.#refresh();
    return this.#fits(bytes);
  }

  /** Takes room for something that is about to be stored, or rejects with a `NoRoomError`. Undefined if it need not wait. */
  reserve(bytes: number, waitMs = 0): Promise<void> | undefined {
    if (performance.now() >= this.#freshUntil || !this.#fits(bytes))
      return this.#reserveOnceMeasured(bytes, waitMs);
    this.#queuedBytes += bytes;
    return undefined;
  }

  async #reserveOnceMeasured(bytes: number, waitMs: number): Promise<void> {
    for (const deadline = performance.now() + waitMs; ; await sleep(TIMINGS.redis.memoryFreshMs)) {
      await this.#refresh();
      if (this.#fits(bytes)) break;
      const lasting = bytes > this.#capacity(bytes, () => 0);
      if (lasting || performance.now() >= deadline) throw new NoRoomError(lasting);
    }
    this.#queuedBytes += bytes;
  }

  #fits(bytes: number): boolean {
    if (this.#nodes.length === 0) return true;
    // The queue is spread over all nodes, but this one thing goes to a single node.
    return (
      bytes + this.#queuedBytes / this.#nodes.length <=
      this.#capacity(bytes, ({ usedBytes }) => usedBytes + this.#unpackingBytes)
    );
  }

  /**
   * Runs `unpack` if there is room, and resolves to whether it did. The queue counts once, not with its growth: it holds
   * the news that asks for this.
   */
  async unpacking(
    { bytes, largestPiece, isOverdue }: Unpacked,
    unpack: () => Promise<void>,
  ): Promise<boolean> {
    await this.#refresh();
    const staysUnder = (share: number): boolean =>
      this.#nodes.every(({ usedBytes, maxBytes }) => {
        const after = usedBytes + this.#unpackingBytes + this.#queuedBytes / this.#nodes.length + bytes;
        return after <= maxBytes * share && after + PIECE_COPIES * largestPiece <= maxBytes;
      });
    if (!staysUnder(SHARE_FOR_UNPACKED)) {
      if (!isOverdue || this.store.db.now() < this.#nextOverdueAt || !staysUnder(SHARE_FOR_OVERDUE))
        return false;
      const share = bytes / Math.min(...this.#nodes.map(({ maxBytes }) => maxBytes));
      this.#nextOverdueAt = this.store.db.now() + share / OVERDUE_SHARE_PER_MS;
    }
    this.#unpackingBytes += bytes;
    try {
      await unpack();
      return true;
    } finally {
      // A reading that is under way may have missed these bytes, so they count until it is over.
      await this.#measuring?.catch(() => undefined);
      this.#unpackingBytes -= bytes;
      for (const node of this.#nodes) node.usedBytes += bytes;
    }
  }
}
