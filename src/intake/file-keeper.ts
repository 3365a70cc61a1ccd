import pTimeout from 'p-timeout';
import { isPassing } from '../redis/connection/outage.js';
import type { Store } from '../redis/store.js';
import { TIMINGS } from '../scheduling/timings.js';
import { readWhole, type FileBytes } from '../support/file-bytes.js';
import { messageOf } from '../support/text.js';
import { NoRoomError, type Headroom } from './headroom.js';

export interface KeepOptions {
  /** It came in a push, whose sender cannot wait long and may never send it again. */
  isPushed?: boolean;
  /** Reads a file that the task already has, and stores it anew if it is damaged. */
  repairs?: boolean;
}

/** Stores a task's files: in the archive or, while there is none to use, in Redis. */
export class FileKeeper {
  /** The archive's last failure. Files that come soon after it do not each wait for one of their own. */
  #failure = { message: '', until: 0 };

  constructor(
    private readonly store: Store,
    private readonly headroom: Headroom,
    readonly hasArchive: boolean,
  ) {}

  /** Does nothing if the task has this file already, or has been erased. Throws a `NoRoomError` if no place takes it. */
  async keep(subject: string, file: FileBytes, { isPushed, repairs }: KeepOptions = {}): Promise<void> {
    const { files } = this.store;
    const known = await files.find(subject, file.sha256);
    if (known && !(repairs && (await files.isDamaged(known)))) return;

    if (this.hasArchive && performance.now() >= this.#failure.until) {
      try {
        return await pTimeout(files.putInArchive(subject, file, known), {
          milliseconds: isPushed ? TIMINGS.files.pushWaitMs : Infinity,
          message: 'The archive did not answer in time',
        });
      } catch (error) {
        if (isPassing(error)) throw error;
        this.#failure = { message: messageOf(error), until: performance.now() + TIMINGS.files.skipArchiveMs };
      }
    }
    try {
      await this.headroom.reserve(file.size);
      await files.putInRedis(subject, file.sha256, await readWhole(file), known);
    } catch (error) {
      if (isPassing(error)) throw error;
      const cause = this.hasArchive ? this.#failure.message : 'INBOX_ARCHIVE_URL is not set';
      const message = `A file of ${file.size} bytes cannot be stored. ${messageOf(error)}. ${cause}`;
      // A file that can be fetched again is tried until the archive is back.
      const isLasting = isPushed === true && (!(error instanceof NoRoomError) || error.lasting);
      throw new NoRoomError(isLasting, message.replace(/\.$/, ''));
    }
  }
}
