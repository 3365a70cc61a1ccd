import type { RetryOptions } from '../config/options.js';
import { backoff } from '../scheduling/backoff.js';
import { TIMINGS } from '../scheduling/timings.js';

const JITTER = 0.2;

/** Sending again would give the same error, so these are not retried. */
const FINAL_CODES = new Set([
  'non_retryable',
  'message_conflict',
  'group_conflict',
  'request_canceled',
  'question_answered',
  'question_closed',
  'question_required',
  'unclear_answer',
  'task_ended',
  'too_many_turns',
  'context_mismatch',
  'task_id_reused',
]);

export function withRetryDefaults({
  attempts = 100,
  delayMs = 1000,
}: RetryOptions = {}): Required<RetryOptions> {
  return { attempts, delayMs };
}

/** How long to wait after the `failures`-th failed attempt. Undefined: give up, and make a dead letter. */
export function retryDelay(
  retry: Required<RetryOptions>,
  failures: number,
  error: unknown,
): number | undefined {
  // By code, not by class: a handlers file may have loaded its own copy of this package.
  const { code, request, retryAfterMs } = (error ?? {}) as {
    code?: string;
    request?: { rpcId?: string; status?: string };
    retryAfterMs?: unknown;
  };
  // An unknown request is never sent again, so a retry would only delay the task's later events.
  if (request?.rpcId !== undefined && request.status === 'unknown') return undefined;
  if (failures >= retry.attempts || FINAL_CODES.has(code ?? '')) return undefined;
  const { retryMaxMs, retryAfterMaxMs } = TIMINGS.delivery;
  const pauseMs = backoff(failures - 1, {
    firstMs: retry.delayMs,
    maxMs: Math.max(retryMaxMs, retry.delayMs),
  });
  const asked =
    typeof retryAfterMs === 'number' && retryAfterMs > 0 ? Math.min(retryAfterMs, retryAfterMaxMs) : 0;
  return Math.ceil(Math.max(pauseMs * (1 + Math.random() * JITTER), asked));
}
