import { backoff } from '../../scheduling/backoff.js';
import { TIMINGS } from '../../scheduling/timings.js';
import { InboxError } from '../../support/errors.js';
import { sleep } from '../../support/async.js';

export function isOutage(error: unknown): boolean {
  return error instanceof InboxError && error.code === 'redis_unavailable';
}

/** A fault of the moment, which says nothing about the work that met it. */
export function isPassing(error: unknown): boolean {
  return isOutage(error) || (error instanceof InboxError && error.code === 'closed');
}

/** Runs `work` again for as long as it fails for want of Redis, or until `signal` aborts. */
export async function throughOutage<T>(
  work: () => Promise<T>,
  signal: AbortSignal,
  onOutage?: (error: unknown) => void,
): Promise<T> {
  for (let tries = 0; ; tries += 1) {
    try {
      return await work();
    } catch (error) {
      if (signal.aborted || !isOutage(error)) throw error;
      onOutage?.(error);
      await sleep(backoff(tries, TIMINGS.redis.reconnect), signal);
    }
  }
}
