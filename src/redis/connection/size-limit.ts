import { InboxError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';
import { faultOf } from './faults.js';
import type { Nodes, Slot } from './nodes.js';

/** Redis's limits on a command cannot be set below a mebibyte. This leaves room for the command's other parts. */
const ALWAYS_FITS = 1_000_000;
/** One break may be chance. */
const BREAKS_FOR_PROOF = 2;
const HANG_UP = /Protocol error|Connection is closed|ECONNRESET|EPIPE/;

export class TooLargeForRedisError extends InboxError {
  constructor(readonly bytes: number) {
    super(
      'too_large',
      `Redis refuses a write of ${bytes} bytes. Raise its proto-max-bulk-len and client-query-buffer-limit`,
    );
  }
}

/**
 * Redis hangs up on a command that is over its `proto-max-bulk-len` or `client-query-buffer-limit`. That looks like
 * an outage, but would recur for ever, and few users may read those settings. So once a large command has failed,
 * each larger size is first tried on a spare connection.
 */
export class SizeLimit {
  #fits = Infinity;

  constructor(private readonly nodes: Nodes) {}

  noteFailure(bytes: number): void {
    if (bytes > ALWAYS_FITS) this.#fits = ALWAYS_FITS;
  }

  /** Rejects with `too_large` if Redis would hang up on so many bytes. Undefined if there is no reason to think so. */
  check(slot: Slot, bytes: number): Promise<void> | undefined {
    return bytes <= this.#fits ? undefined : this.#probe(slot, bytes);
  }

  async #probe(slot: Slot, bytes: number): Promise<void> {
    for (let breaks = 0; ; breaks += 1) {
      const redis = this.nodes.connectBeside(this.nodes.of(slot));
      let isAnswering = false;
      try {
        await redis.ping();
        isAnswering = true;
        if (breaks === BREAKS_FOR_PROOF) break;
        await redis.eval('return 1', 0, Buffer.alloc(bytes));
        this.#fits = Math.max(this.#fits, bytes);
        return;
      } catch (error) {
        if (!isAnswering || !HANG_UP.test(messageOf(error))) throw faultOf(error, false);
      } finally {
        redis.disconnect();
      }
    }
    throw new TooLargeForRedisError(bytes);
  }
}
