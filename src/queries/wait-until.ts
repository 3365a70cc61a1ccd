import { z } from 'zod';
import { isOutage } from '../redis/connection/outage.js';
import type { Runtime } from '../runtime.js';
import { backoff } from '../scheduling/backoff.js';
import { TIMINGS } from '../scheduling/timings.js';
import { Notifier } from '../support/async.js';
import { validate } from '../support/validate.js';

export interface WaitOptions {
  /** Wait no longer than this. By default there is no limit. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

export const waitOptionsSchema = z.strictObject({
  timeoutMs: z.number().min(0).optional(),
  signal: z.custom<AbortSignal>().optional(),
});

/**
 * Calls `read` until it finds something. Undefined if time runs out. `read` may name a task, and is then called as
 * soon as that task asks a question or ends.
 */
export async function waitUntil<Found>(
  runtime: Runtime,
  options: WaitOptions,
  read: (onTask: (subject: string) => void) => Promise<Found | undefined>,
): Promise<Found | undefined> {
  const { timeoutMs = Infinity, signal } = validate(waitOptionsSchema, options);
  const deadline = performance.now() + timeoutMs;
  const notifier = new Notifier();
  let listeningTo: string | undefined;
  let stopListening: (() => void) | undefined;
  const onTask = (subject: string): void => {
    if (subject === listeningTo) return;
    stopListening?.();
    [listeningTo, stopListening] = [subject, runtime.store.subjects.onStop(subject, notifier.notify)];
    // It may have stopped just before this began to listen.
    notifier.notify();
  };

  signal?.addEventListener('abort', notifier.notify);
  try {
    for (let reads = 1; ; reads += 1) {
      signal?.throwIfAborted();
      const found = await read(onTask).catch((error: unknown) => {
        // A wait of hours must outlast a restart of Redis.
        if (!isOutage(error)) throw error;
      });
      const left = deadline - performance.now();
      if (found !== undefined || left <= 0) return found ?? undefined;
      runtime.heartbeat.expectWorker();
      // Until there is a task, there is no signal to wait for.
      const { pollMs } = TIMINGS.readers;
      const pauseMs = stopListening ? pollMs : backoff(reads, { ...TIMINGS.runner.wait, maxMs: pollMs });
      await notifier.wait(Math.min(left, pauseMs));
    }
  } finally {
    signal?.removeEventListener('abort', notifier.notify);
    stopListening?.();
  }
}
