// An HTTP answer from an agent or a token endpoint, and what can be read from it without knowing A2A.
import { readJson } from '../protocol/json.js';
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

export function jsonOf({ bytes }: Pick<HttpAnswer, 'bytes'>): unknown {
  try {
    return readJson(bytes, 'invalid_response');
  } catch {
    // The caller says what is wrong with the answer.
    return undefined;
  }
}

export const succeeded = ({ status }: Pick<HttpAnswer, 'status'>): boolean => status >= 200 && status < 300;

export const isUnauthorized = ({ status }: Pick<HttpAnswer, 'status'>): boolean =>
  [401, 403].includes(status);

/** How long a 429, or a 503 with `Retry-After`, asks us to wait. Undefined for any other answer. */
export function pauseAskedFor(answer: Pick<HttpAnswer, 'status' | 'header'>): number | undefined {
  const asked = retryAfterMs(answer.header('retry-after'));
  if (answer.status === 429) return asked ?? TIMINGS.agents.retryAfterMs;
  return answer.status === 503 ? asked : undefined;
}
