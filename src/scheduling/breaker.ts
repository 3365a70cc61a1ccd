// The circuit breaker for endpoints, agents and token endpoints. A closed one is `undefined`, and lets all calls through.
// An open one lets one call through at a time, as a probe. Its owner stores it, and says which failures count.
import { backoff } from './backoff.js';
import { TIMINGS } from './timings.js';

/** One task's failures may be that task's fault. This many tasks' in a row are the other side's. */
export const FAILURES_TO_OPEN = 5;

/** The other side is away, refuses everything, or has asked for a pause. */
export type BreakerCause = 'unreachable' | 'refusals' | 'retry-after';

export interface Failure {
  cause: BreakerCause;
  message: string;
  retryAfterMs?: number;
}

export interface Breaker {
  cause: BreakerCause;
  /** Of the last failure. */
  message: string;
  /** When the outage began. */
  since: number;
  probes: number;
  /** When the next call may go. */
  probeAt: number;
  /** The end of a `Retry-After`. No success closes the breaker before then. */
  heldUntil: number;
}

const { probes: PAUSES, retryAfterMaxMs } = TIMINGS.breaker;

/** Opens a breaker, or keeps it open. Only probes make the pause longer, so calls that fail together count as one. */
export function afterFailure(
  breaker: Breaker | undefined,
  { cause, message, retryAfterMs }: Failure,
  now: number,
  { since = now, maxPauseMs }: { since?: number; maxPauseMs?: number } = {},
): Breaker {
  const { probes = 0, heldUntil: held = 0 } = breaker ?? {};
  const pauseMs = backoff(probes, { ...PAUSES, maxMs: maxPauseMs ?? PAUSES.maxMs });
  const heldUntil =
    cause === 'retry-after' ? Math.max(held, now + Math.min(retryAfterMs || pauseMs, retryAfterMaxMs)) : held;
  return {
    cause: heldUntil > now ? 'retry-after' : cause,
    message,
    since: Math.min(breaker?.since ?? since, since),
    probes,
    probeAt: Math.max(now + pauseMs, heldUntil),
    heldUntil,
  };
}

/** Counts a probe, which makes the pause longer. The probe's failure starts that pause again. */
export function beginProbe(breaker: Breaker, now: number): Breaker {
  const probes = breaker.probes + 1;
  return { ...breaker, probes, probeAt: now + backoff(probes, PAUSES) };
}

/** The breaker after a call that began at `startedAt` has worked. One from before the outage proves nothing. */
export function afterSuccess(
  breaker: Breaker | undefined,
  startedAt: number,
  now: number,
): Breaker | undefined {
  return breaker && (breaker.heldUntil > now || startedAt < breaker.since) ? breaker : undefined;
}
