import type { Part } from '../protocol/model.js';
import { isOutage } from '../redis/connection/outage.js';
import type { Store } from '../redis/store.js';
import { InboxError } from '../support/errors.js';
import type { Arrival, Gap } from '../tasks/arrival.js';
import { ArrivingFiles, inlineSpooled, movableParts, spooledBytesOf } from './arriving-files.js';
import { FileKeeper } from './file-keeper.js';
import { Headroom, NoRoomError, OVERHEAD_BYTES, SMALL_BYTES } from './headroom.js';
import { spooledParts } from './spooled-parts.js';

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

const sizeOf = (arrival: Arrival): number => Buffer.byteLength(JSON.stringify(arrival));

/** The one door to the queue, for pushes, responses, fetches and the inbox's own notices. */
export class Intake extends Headroom {
  readonly files: FileKeeper;
  readonly #arriving: ArrivingFiles;

  constructor(store: Store, hasArchive: boolean) {
    super(store);
    this.files = new FileKeeper(store, this, hasArchive);
    this.#arriving = new ArrivingFiles(store, this.files);
  }

  /**
   * Resolves once Redis has the arrival. Throws a `NoRoomError` if there would be no room to apply it.
   * With an archive, large files go there first, and their parts are changed to say so.
   */
  async submit(arrival: Arrival, { bytes, waitMs }: SubmitOptions = {}): Promise<void> {
    // All times in the records are by the inbox's clock, whatever this host's says.
    arrival.receivedAt = this.store.db.now();
    const parts = this.files.hasArchive ? movableParts(arrival) : [];
    const weight = await (parts.length === 0
      ? this.#admit(arrival, bytes ?? sizeOf(arrival), waitMs)
      : this.#admitWithFiles(arrival, parts, { bytes, waitMs }));
    await this.store.queues.add(arrival, weight);
  }

  /** Gives the arrival's weight in the queue, once there is room for it. */
  #admit(arrival: Arrival, bytes: number, waitMs?: number): number | Promise<number> {
    const weight = bytes + OVERHEAD_BYTES;
    // These finish work that was let in earlier, or tell someone that it is stuck. They may use the memory that is kept from all other news.
    const isOwed =
      (arrival.source === 'inbox' && (arrival.update.kind !== 'change' || weight <= SMALL_BYTES)) ||
      arrival.update.kind === 'fetch-failed' ||
      (arrival.source === 'response' && weight <= SMALL_BYTES);
    const waiting = isOwed ? undefined : this.reserve(weight, waitMs);
    return waiting ? waiting.then(() => weight) : weight;
  }

  async #admitWithFiles(arrival: Arrival, parts: Part[], { bytes, waitMs }: SubmitOptions): Promise<number> {
    try {
      const hasMoved = await this.#arriving.move(arrival, this.#arriving.large(arrival, parts));
      const rest = movableParts(arrival);
      const inlineBytes = (hasMoved || bytes === undefined ? sizeOf(arrival) : bytes) + spooledBytesOf(rest);
      const weight = await Promise.resolve(this.#admit(arrival, inlineBytes, waitMs)).catch(
        async (error: unknown) => {
          // Smaller files go to the archive too, where they would otherwise be refused.
          if (!(error instanceof NoRoomError && (await this.#arriving.move(arrival, rest)))) throw error;
          return this.#admit(arrival, sizeOf(arrival), waitMs);
        },
      );
      await inlineSpooled(rest);
      return weight;
    } catch (error) {
      // After an outage of Redis, the caller submits the same parts again.
      if (!isOutage(error)) for (const part of parts) spooledParts.get(part)?.release();
      throw error;
    }
  }
}
