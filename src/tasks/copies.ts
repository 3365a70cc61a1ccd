// What a task's head holds about its linked files.
import type { FetchError } from './records.js';

/** What was downloaded from a link. */
export interface LinkCopy {
  size: number;
  sha256: string;
  mediaType?: string;
  /** The link's `placeId`. */
  place: string;
  /** It was made before the task ended. */
  isEarly?: boolean;
  etag?: string;
}

/** By `linkId`. */
export type Copies = Record<string, LinkCopy>;

/** Links that are yet to be copied. `link-rules.ts` says how this changes. */
export interface Copying {
  at: number;
  /** The arrival that last changed this. A run that began before it may have missed a link. */
  causeId: string;
  /** The terminal event waits for the next run. */
  isAwaited?: boolean;
  /** The last run fetched the task for new links, so the next one does not. */
  hasNewLinks?: boolean;
  failures?: number;
  error?: FetchError;
}
