import type { Failure } from '../scheduling/breaker.js';

/** An endpoint did not take a callback. `status` is absent if it could not be reached. */
export class CallbackError extends Error {
  constructor(
    message: string,
    readonly status?: number,
    readonly retryAfterMs?: number,
  ) {
    super(message);
  }
}

const ABOUT_THE_EVENT = new Set([400, 409, 413, 422]);
const AWAY = new Set([undefined, 502, 503, 504]);

/** What a failed callback says about its endpoint. Undefined if it is about the one event. */
export function failureOf(error: unknown, message: string): Failure | undefined {
  const { status, retryAfterMs } = error instanceof CallbackError ? error : ({} as Partial<CallbackError>);
  if (status === 429) return { cause: 'retry-after', message, retryAfterMs };
  if (AWAY.has(status)) return { cause: 'unreachable', message };
  return ABOUT_THE_EVENT.has(status as number) ? undefined : { cause: 'refusals', message };
}
