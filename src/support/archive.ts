import { hash } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import pTimeout from 'p-timeout';
import { TIMINGS } from '../scheduling/timings.js';
import { lacksMarker, markerOf, type Bucket } from './buckets/bucket.js';
import { folderBucket } from './buckets/folder.js';
import { InboxError } from './errors.js';
import { messageOf } from './text.js';

/** What is kept of an object, to find it again and to know that it is whole. */
export interface Archived {
  name: string;
  checksum: string;
}

const checksumOf = (bytes: Buffer): string => hash('sha256', bytes, 'base64url').slice(0, 22);

/** The place that `INBOX_ARCHIVE_URL` names. Each call ends in time, and fails with a code that says whether to try again. */
export class Archive {
  #bucket: Promise<Bucket> | undefined;

  constructor(
    private readonly url: string | undefined,
    private readonly aws: Record<string, string | undefined>,
    private readonly onFailure: () => void,
  ) {}

  async #open(): Promise<Bucket> {
    if (this.url === undefined) throw new Error('INBOX_ARCHIVE_URL is not set in this process');
    const url = new URL(this.url);
    if (url.protocol === 'file:') return folderBucket(fileURLToPath(url));
    return (await import('./buckets/s3.js')).s3Bucket(url, this.aws);
  }

  /** Counts a failure, and throws it as `archive_unavailable`. */
  fail(error: unknown): never {
    this.onFailure();
    throw new InboxError('archive_unavailable', `The archive is unavailable: ${messageOf(error)}`);
  }

  async #use<T>(work: (bucket: Bucket, signal: AbortSignal) => Promise<T>): Promise<T> {
    const controller = new AbortController();
    try {
      const bucket = await (this.#bucket ??= this.#open());
      // A file system that hangs takes no notice of the signal.
      return await pTimeout(work(bucket, controller.signal), {
        milliseconds: TIMINGS.archive.callTimeoutMs,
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
    if (!bytes && (await this.getMarker(name)) === undefined) this.fail(lacksMarker(name));
    this.onFailure();
    throw new InboxError(
      'archive_damaged',
      `This task's object in the archive, ${name}, is ${bytes ? 'corrupt' : 'missing'}. Restore it, or erase the task.`,
    );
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
