import { InboxError, type ErrorCode } from '../support/errors.js';
import { messageOf, truncate } from '../support/text.js';

export const INVALID_REQUEST = -32_600;
export const METHOD_NOT_FOUND = -32_601;
export const INVALID_PARAMS = -32_602;
export const INTERNAL_ERROR = -32_603;
export const TASK_NOT_FOUND = -32_001;
export const TASK_NOT_CANCELABLE = -32_002;
export const PUSH_NOT_SUPPORTED = -32_003;
export const UNSUPPORTED_OPERATION = -32_004;
export const VERSION_NOT_SUPPORTED = -32_009;

/** Leaves a scheme such as "Bearer" readable. */
const MIN_SECRET_LENGTH = 7;
const MAX_MESSAGE_LENGTH = 700;

interface Details {
  /** The agent's JSON-RPC error code. */
  rpcCode?: number;
  /** The HTTP status, if it was not a success. */
  status?: number;
  /** How long the agent asked us to wait. */
  retryAfterMs?: number;
  /** Nothing began, and the cause may pass by itself. */
  mayPass?: boolean;
}

/** A call to an agent went wrong. */
export class CallError extends InboxError implements Details {
  /** `failed`: the agent said no, or the call provably never left. */
  readonly outcome: 'failed' | 'unknown';
  readonly rpcCode?: number;
  readonly status?: number;
  readonly retryAfterMs?: number;
  readonly mayPass?: boolean;

  constructor(
    code: ErrorCode,
    outcome: 'failed' | 'unknown',
    message: string,
    { rpcCode, status, retryAfterMs, mayPass }: Details = {},
  ) {
    super(code, message);
    this.outcome = outcome;
    Object.assign(this, { rpcCode, status, retryAfterMs, mayPass });
  }

  saying(message: string): CallError {
    return new CallError(this.code, this.outcome, message, this);
  }

  /** Fit to be stored and logged: an agent's error may be long, and may quote the credentials that it was sent. */
  without(secrets: Iterable<string>): CallError {
    const words = [...secrets]
      .flatMap((secret) => secret.split(' '))
      .filter((word) => word.length >= MIN_SECRET_LENGTH);
    const forms = words.flatMap((word) => [
      word,
      encodeURIComponent(word),
      JSON.stringify(word).slice(1, -1),
    ]);
    return this.saying(
      truncate(
        forms.reduce((text, form) => text.replaceAll(form, '[hidden]'), this.message),
        MAX_MESSAGE_LENGTH,
      ),
    );
  }
}

const LASTING_RPC_CODES = [
  INVALID_REQUEST,
  METHOD_NOT_FOUND,
  INVALID_PARAMS,
  UNSUPPORTED_OPERATION,
  VERSION_NOT_SUPPORTED,
];
const LASTING_CODES: ErrorCode[] = [
  'agent_unauthorized',
  'token_refused',
  'response_too_large',
  'wrong_secret',
];

/** Whether the same call will go on failing until the agent or its settings change. */
export function cannotWork(error: unknown): boolean {
  const { code = 'internal', rpcCode = 0, status = 0 } = error as Partial<CallError>;
  if (code === 'agent_task_not_found') return false;
  return (
    LASTING_CODES.includes(code) ||
    LASTING_RPC_CODES.includes(rpcCode) ||
    [400, 405, 422, 501].includes(status)
  );
}

const CONNECTION_ADVICE: [fault: RegExp, advice: string][] = [
  [/ECONNREFUSED/, 'nothing is listening there. Check the port, and that the agent is running'],
  [/ENOTFOUND|EAI_/, 'its host name cannot be looked up. Check the spelling'],
  [
    /TIMEOUT|ETIMEDOUT|UNREACH/,
    'no connection came about. Check the firewall, and INBOX_PROXY_URL if you need a proxy',
  ],
  [/ALTNAME/, 'its certificate is for another host name'],
  [/CERT_HAS_EXPIRED/, 'its certificate has expired'],
  [
    /CERT|UNABLE_TO_(VERIFY|GET_ISSUER)/,
    'its certificate is not trusted. Name a private authority in NODE_EXTRA_CA_CERTS',
  ],
  [/WRONG_VERSION_NUMBER|PACKET_LENGTH/, 'it does not speak TLS. Try http:// in place of https://'],
  [/SSL|ECONNRESET/, 'the TLS handshake failed'],
];

/** Why no connection could be made, in words. */
export function connectionFault(error: unknown): string {
  // A host with several addresses gives an error for each.
  const [cause = error] = (error as Partial<AggregateError>).errors ?? [];
  const { code } = cause as { code?: unknown };
  const fault = typeof code === 'string' && code !== 'UND_ERR_ABORTED' ? code : messageOf(cause);
  const advice = CONNECTION_ADVICE.find(([pattern]) => pattern.test(fault))?.[1];
  return advice ? `${advice} (${fault})` : fault;
}
