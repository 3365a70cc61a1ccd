// An HTTP answer from an agent or a token endpoint, and what can be read from it without knowing A2A.
import { MAX_DEPTH, readJson } from '../protocol/json.js';
import { TIMINGS } from '../scheduling/timings.js';
import { retryAfterMs, type OutboundResponse } from '../support/http/outbound.js';

export interface Opened extends OutboundResponse {
  /** Where it came from, without a query. */
  from: string;
  /** The agent has credentials, and they were kept from this origin. */
  withheld: boolean;
  /** The names of the headers that were sent, in lower case. */
  sent: string[];
}

export interface HttpAnswer extends Opened {
  bytes: Buffer;
}

/** Drops what lies below a depth, so that no later walk through the value can overflow the stack. */
function cutBelow(value: unknown, levelsLeft: number): void {
  if (typeof value !== 'object' || value === null) return;
  if (levelsLeft > 0) for (const child of Object.values(value)) cutBelow(child, levelsLeft - 1);
  else for (const name of Object.keys(value)) Reflect.set(value, name, null);
}

/** Undefined if the answer is not JSON. It is cut far below the limit on updates, so one that lost anything is refused. */
export function jsonOf({ bytes }: Pick<HttpAnswer, 'bytes'>): unknown {
  try {
    const json = readJson(bytes, 'invalid_response');
    cutBelow(json, 2 * MAX_DEPTH);
    return json;
  } catch {
    // The caller says what is wrong with the answer.
    return undefined;
  }
}

/** A number, which some servers write as text. `Number` alone would throw for some objects. */
export const numberIn = (value: unknown): number => (typeof value === 'object' ? NaN : Number(value));

export const succeeded = ({ status }: Pick<HttpAnswer, 'status'>): boolean => status >= 200 && status < 300;

export const isUnauthorized = ({ status }: Pick<HttpAnswer, 'status'>): boolean =>
  [401, 403].includes(status);

/** How long a 429, or a 503 with `Retry-After`, asks us to wait. Undefined for any other answer. */
export function pauseAskedFor(answer: Pick<HttpAnswer, 'status' | 'header'>): number | undefined {
  const asked = retryAfterMs(answer.header('retry-after'));
  if (answer.status === 429) return asked ?? TIMINGS.agents.retryAfterMs;
  return answer.status === 503 ? asked : undefined;
}
