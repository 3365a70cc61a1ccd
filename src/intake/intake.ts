import { InboxError } from '../support/errors.js';
import type { Arrival, Gap } from '../tasks/arrival.js';
import { Headroom, NoRoomError, OVERHEAD_BYTES, SMALL_BYTES } from './headroom.js';

interface SubmitOptions {
  /** The size of its JSON, if the caller knows it. */
  bytes?: number;
  /** How long to wait for room. By default, not at all. */
  waitMs?: number;
}

/** The gap that an error leaves in a task's content, if it refused `minBytes` or more for their size. */
export function gapOf(error: unknown, minBytes: number): Gap | undefined {
  const isForSize =
    error instanceof NoRoomError ||
    (error instanceof InboxError && /^(response_)?too_large$/.test(error.code));
  return isForSize ? { code: error.code, message: error.message, minBytes } : undefined;
}

/** The one door to the queue, for pushes, responses, fetches and the inbox's own notices. */
export class Intake extends Headroom {
  /** Resolves once Redis has the arrival. Throws a `NoRoomError` if there would be no room to apply it. */
  async submit(
    arrival: Arrival,
    { bytes = Buffer.byteLength(JSON.stringify(arrival)), waitMs }: SubmitOptions = {},
  ): Promise<void> {
    // All times in the records are by the inbox's clock, whatever this host's says.
    arrival.receivedAt = this.store.db.now();
    const weight = bytes + OVERHEAD_BYTES;
    // These finish work that was let in earlier, or tell someone that it is stuck. They may use the memory that is kept from all other news.
    const isOwed =
      (arrival.source === 'inbox' && (arrival.update.kind !== 'change' || weight <= SMALL_BYTES)) ||
      arrival.update.kind === 'fetch-failed' ||
      (arrival.source === 'response' && weight <= SMALL_BYTES);
    if (!isOwed) await this.reserve(weight, waitMs);
    await this.store.queues.add(arrival, weight);
  }
}
