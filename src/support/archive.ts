import { createHash, hash } from 'node:crypto';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import pTimeout from 'p-timeout';
import { TIMINGS } from '../scheduling/timings.js';
import { lacksMarker, markerOf, type Bucket } from './buckets/bucket.js';
import { folderBucket } from './buckets/folder.js';
import { InboxError } from './errors.js';
import type { FileBytes } from './file-bytes.js';
import { messageOf } from './text.js';

/** What is kept of an object, to find it again and to know that it is whole. */
export interface Archived {
  name: string;
  checksum: string;
}

interface ArchiveSettings {
  archiveUrl?: string;
  isArchiveEmbedded: boolean;
  aws: Record<string, string | undefined>;
}

const checksumOf = (bytes: Buffer): string => hash('sha256', bytes, 'base64url').slice(0, 22);

/** The time that a file's upload has on top of that of any call. */
export const uploadMsFor = (size: number): number =>
  Math.floor(size / 2 ** 20) * TIMINGS.archive.perMebibyteMs;

/** AWS's client is an optional peer. A process that lacks it stops at its start, not at the first task that it archives. */
export function requireArchiveClient({ archiveUrl = '' }: ArchiveSettings): void {
  if (!/^s3:/i.test(archiveUrl)) return;
  try {
    createRequire(import.meta.url).resolve('@aws-sdk/client-s3');
  } catch {
    throw new InboxError(
      'invalid_setting',
      "INBOX_ARCHIVE_URL names an S3 bucket, which needs AWS's client. Install it: npm install @aws-sdk/client-s3",
    );
  }
}

/** The place that `INBOX_ARCHIVE_URL` names. Each call ends in time, and fails with a code that says whether to try again. */
export class Archive {
  #bucket: Promise<Bucket> | undefined;

  constructor(
    readonly settings: ArchiveSettings,
    private readonly onFailure: () => void,
  ) {}

  async #open(): Promise<Bucket> {
    const { archiveUrl, aws } = this.settings;
    if (archiveUrl === undefined) throw new Error('INBOX_ARCHIVE_URL is not set in this process');
    const url = new URL(archiveUrl);
    if (url.protocol === 'file:') return folderBucket(fileURLToPath(url));
    return (await import('./buckets/s3.js')).s3Bucket(url, aws);
  }

  /** Counts a failure, and throws it as `archive_unavailable`. */
  fail(error: unknown): never {
    this.onFailure();
    throw new InboxError('archive_unavailable', `The archive is unavailable: ${messageOf(error)}`);
  }

  async #use<T>(work: (bucket: Bucket, signal: AbortSignal) => Promise<T>, extraMs = 0): Promise<T> {
    const controller = new AbortController();
    try {
      const bucket = await (this.#bucket ??= this.#open());
      // A file system that hangs takes no notice of the signal.
      return await pTimeout(work(bucket, controller.signal), {
        milliseconds: TIMINGS.archive.callTimeoutMs + extraMs,
        fallback: () => {
          controller.abort();
          throw new Error('it did not answer in time');
        },
      });
    } catch (error) {
      this.fail(error);
    }
  }

  async put(name: string, bytes: Buffer): Promise<Archived> {
    await this.#use((bucket, signal) => bucket.put(name, bytes, signal));
    return { name, checksum: checksumOf(bytes) };
  }

  async get({ name, checksum }: Archived): Promise<Buffer> {
    const bytes = await this.#use((bucket, signal) => bucket.get(name, signal));
    if (bytes && checksumOf(bytes) === checksum) return bytes;
    throw await this.#damage(name, bytes !== undefined, 'erase');
  }

  async #damage(name: string, isThere: boolean, remedy: 'erase' | 'sync'): Promise<InboxError> {
    if (!isThere && (await this.getMarker(name)) === undefined) this.fail(lacksMarker(name));
    this.onFailure();
    return new InboxError(
      'archive_damaged',
      `This task's object in the archive, ${name}, is ${isThere ? 'corrupt' : 'missing'}. Restore it, or ${remedy} the task.`,
    );
  }

  putFile(name: string, file: FileBytes): Promise<void> {
    return this.#use((bucket, signal) => bucket.put(name, file, signal), uploadMsFor(file.size));
  }

  /** Holds the last piece back until the whole has been checked, so that no reader gets all of a corrupt file. */
  async *readFile(name: string, sha256: string): AsyncGenerator<Buffer> {
    const reading = new AbortController();
    try {
      const body = await this.#use((bucket) => bucket.read(name, reading.signal));
      if (!body) throw await this.#damage(name, false, 'sync');
      const [pieces, digest] = [body[Symbol.asyncIterator](), createHash('sha256')];
      let last: Buffer | undefined;
      for (let next; !(next = await this.#use(() => pieces.next())).done; last = next.value) {
        digest.update(next.value);
        if (last) yield last;
      }
      if (digest.digest('hex') !== sha256) throw await this.#damage(name, true, 'sync');
      if (last) yield last;
    } finally {
      reading.abort();
    }
  }

  async has(name: string): Promise<boolean> {
    return (await this.#use((bucket, signal) => bucket.get(name, signal))) !== undefined;
  }

  async getMarker(folder: string): Promise<string | undefined> {
    return (await this.#use((bucket, signal) => bucket.get(markerOf(folder), signal)))?.toString();
  }

  putMarker(folder: string, text: string, isNew: boolean): Promise<void> {
    return this.#use((bucket, signal) =>
      bucket.putMarker(markerOf(folder), Buffer.from(text), isNew, signal),
    );
  }

  delete(name: string): Promise<void> {
    return this.#use((bucket, signal) => bucket.delete(name, signal));
  }

  async *list(folder: string): AsyncGenerator<{ name: string; writtenAt: number }> {
    try {
      yield* (await (this.#bucket ??= this.#open())).list(folder);
    } catch (error) {
      this.fail(error);
    }
  }
}
