import { z } from 'zod';
import { TIMINGS } from '../scheduling/timings.js';

export const waitQuery = z.strictObject({ waitMs: z.int().min(0).max(TIMINGS.readers.maxWaitMs).optional() });

/** Waits for something. If the service stops meanwhile, the caller gets it as it stands. */
export function unlessCutShort<Result>(
  signal: AbortSignal,
  waitMs: number | undefined,
  read: (waitMs: number, signal?: AbortSignal) => Promise<Result>,
): Promise<Result> {
  return read(waitMs ?? 0, signal).catch((error: unknown) =>
    signal.aborted ? read(0) : Promise.reject(error),
  );
}
