/** Named bytes, in a folder or an S3-compatible store. A name may have slashes. */
export interface Bucket {
  /** Resolves once the bytes are durable. */
  put(name: string, bytes: Buffer, signal: AbortSignal): Promise<void>;
  /** Undefined if the bucket answers, and has no such object. */
  get(name: string, signal: AbortSignal): Promise<Buffer | undefined>;
  /** An object that is not there is no error. */
  delete(name: string, signal: AbortSignal): Promise<void>;
  /** The objects whose names begin with `folder` and a slash. */
  list(folder: string): AsyncIterable<{ name: string; writtenAt: number }>;
}
