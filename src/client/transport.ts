import { InboxError, type ErrorCode } from '../support/errors.js';
import { messageOf, truncate } from '../support/text.js';

/** Leaves a scheme such as "Bearer" readable. */
const MIN_SECRET_LENGTH = 7;

/** A call to an agent went wrong. */
export class CallError extends InboxError {
  /** `failed`: the agent said no, or the call provably never left. */
  readonly outcome: 'failed' | 'unknown';
  readonly rpcCode: number | undefined;

  constructor(code: ErrorCode, outcome: 'failed' | 'unknown', message: string, rpcCode?: number) {
    super(code, message);
    this.outcome = outcome;
    this.rpcCode = rpcCode;
  }

  /** Fit to be stored and logged: an agent's error may be long, and may quote the credentials that it was sent. */
  without(secrets: string[]): CallError {
    const words = secrets
      .flatMap((secret) => secret.split(' '))
      .filter((word) => word.length >= MIN_SECRET_LENGTH);
    const message = words.reduce((text, word) => text.replaceAll(word, '[hidden]'), this.message);
    return new CallError(this.code, this.outcome, truncate(message, 500), this.rpcCode);
  }
}

export interface Destination {
  /** The origin of the agent's configured URL: the only one that gets `headers`. */
  origin: string;
  headers: Record<string, string>;
  maxBytes: number;
  signal: AbortSignal;
}

export interface HttpAnswer {
  status: number;
  bytes: Buffer;
  /** Where it came from, without a query, which may hold a key. */
  from: string;
  /** The agent has headers, and they were kept from this origin. */
  withheld: boolean;
}

const MAX_REDIRECTS = 3;

/** Faults that come before the first byte of a request. */
const NEVER_LEFT =
  /^(ECONNREFUSED|ENOTFOUND|EAI_\w+|UND_ERR_CONNECT_TIMEOUT|ERR_SSL_WRONG_VERSION_NUMBER|bad port|unknown scheme)$|CERT|UNABLE_TO_VERIFY/;

function toCallError(error: unknown, from: string, signal: AbortSignal): CallError {
  if (error instanceof CallError) return error;
  if (signal.aborted) return new CallError('agent_timeout', 'unknown', `${from} did not answer in time`);
  const cause = ((error as Error).cause ?? error) as NodeJS.ErrnoException;
  const fault = cause.code ?? messageOf(cause);
  return NEVER_LEFT.test(fault) || cause.syscall === 'connect'
    ? new CallError('agent_unreachable', 'failed', `${from} cannot be reached: ${fault}`)
    : new CallError(
        'outcome_unknown',
        'unknown',
        `The connection to ${from} broke before its answer: ${fault}`,
      );
}

async function readCapped(response: Response, maxBytes: number): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of (response.body ?? []) as AsyncIterable<Uint8Array>) {
    size += chunk.length;
    if (size > maxBytes) {
      throw new CallError(
        'response_too_large',
        'unknown',
        `The answer is larger than ${maxBytes} bytes (INBOX_MAX_BODY_BYTES)`,
      );
    }
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** One HTTP exchange with an agent. Redirects are followed by hand, to keep its credentials at home. */
export async function exchange(
  target: string | URL,
  init: RequestInit,
  destination: Destination,
): Promise<HttpAnswer> {
  const { origin, signal } = destination;
  let url = new URL(target);
  for (let redirects = 0; ; redirects += 1) {
    const from = url.origin + url.pathname;
    const headers = new Headers(init.headers);
    const own = Object.entries(destination.headers);
    for (const [name, value] of url.origin === origin ? own : []) headers.set(name, value);
    try {
      const response = await fetch(url, { ...init, headers, signal, redirect: 'manual' });
      const { status } = response;
      const location = response.headers.get('location');
      // Any other redirect would turn a POST into a GET.
      const follows =
        status === 307 || status === 308 || (status >= 301 && status <= 303 && init.body === undefined);
      if (!follows || location === null || redirects === MAX_REDIRECTS) {
        const bytes = await readCapped(response, destination.maxBytes);
        return { status, bytes, from, withheld: own.length > 0 && url.origin !== origin };
      }
      await response.body?.cancel();
      url = new URL(location, url);
    } catch (error) {
      throw toCallError(error, from, signal);
    }
  }
}

/** The error for an HTTP status that is not a success. */
export function statusError({ status, from, withheld }: HttpAnswer, detail = ''): CallError {
  if (status === 401 || status === 403) {
    const advice = withheld
      ? 'its headers go only to the origin of its url, and this is another'
      : "check the agent's headers";
    return new CallError('agent_unauthorized', 'failed', `${from} answered ${status}; ${advice}`);
  }
  // A 5xx may come from a proxy that had already passed the request on.
  const refused = status >= 300 && status < 500;
  return new CallError(
    'agent_error',
    refused ? 'failed' : 'unknown',
    `${from} answered ${status}${detail && `: ${detail}`}`,
  );
}
