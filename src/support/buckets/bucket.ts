import type { FileBytes } from '../file-bytes.js';

/** Named bytes, in a folder or an S3-compatible store. A name has slashes, and begins with its inbox's top folder. */
export interface Bucket {
  /** Resolves once the bytes are durable. */
  put(name: string, bytes: Buffer | FileBytes, signal: AbortSignal): Promise<void>;
  /** Writes a top folder's marker. A reader gets the old bytes or the new, never a mix. Only `isNew` makes the folder. */
  putMarker(name: string, bytes: Buffer, isNew: boolean, signal: AbortSignal): Promise<void>;
  /** Undefined if the bucket answers, and has no such object. */
  get(name: string, signal: AbortSignal): Promise<Buffer | undefined>;
  /** The same, a piece at a time. Aborting `signal` frees what the reading holds. */
  read(name: string, signal: AbortSignal): Promise<AsyncIterable<Buffer> | undefined>;
  /** An object that is not there is no error. */
  delete(name: string, signal: AbortSignal): Promise<void>;
  /** The objects whose names begin with `folder` and a slash. If some cannot be listed, it throws after the rest. */
  list(folder: string): AsyncIterable<{ name: string; writtenAt: number }>;
}

/** The object that says who owns the top folder of `name`. Where it is missing, so is the archive. */
export const markerOf = (name: string): string => `${name.split('/')[0]}/owner`;

export const lacksMarker = (name: string): string =>
  `it has no ${markerOf(name)}, so its volume is not mounted or INBOX_ARCHIVE_URL names another place`;
