import { InboxError, type ErrorCode } from '../support/errors.js';
import { messageOf, percentEncoded, truncate } from '../support/text.js';

const PARSE_ERROR = -32_700;
export const INVALID_REQUEST = -32_600;
export const METHOD_NOT_FOUND = -32_601;
export const INVALID_PARAMS = -32_602;
const INTERNAL_ERROR = -32_603;
export const TASK_NOT_FOUND = -32_001;
export const TASK_NOT_CANCELABLE = -32_002;
export const PUSH_NOT_SUPPORTED = -32_003;
export const UNSUPPORTED_OPERATION = -32_004;
export const CONTENT_TYPE_NOT_SUPPORTED = -32_005;
export const INVALID_AGENT_RESPONSE = -32_006;
const EXTENDED_CARD_NOT_CONFIGURED = -32_007;
export const EXTENSION_REQUIRED = -32_008;
export const VERSION_NOT_SUPPORTED = -32_009;

/** The errors with which JSON-RPC and A2A refuse a call before any work begins. */
const REFUSING_CODES = new Set<number | undefined>([
  PARSE_ERROR,
  INVALID_REQUEST,
  METHOD_NOT_FOUND,
  INVALID_PARAMS,
  TASK_NOT_FOUND,
  TASK_NOT_CANCELABLE,
  PUSH_NOT_SUPPORTED,
  UNSUPPORTED_OPERATION,
  CONTENT_TYPE_NOT_SUPPORTED,
  EXTENDED_CARD_NOT_CONFIGURED,
  EXTENSION_REQUIRED,
  VERSION_NOT_SUPPORTED,
]);

/** The HTTP statuses that prove that no work began. Not 303 or 424, nor a 5xx, which a proxy may give after forwarding the call. */
const REFUSING_STATUSES = new Set<number | undefined>([
  300, 301, 302, 307, 308, 400, 401, 402, 403, 404, 405, 406, 407, 408, 409, 410, 411, 412, 413, 414, 415,
  416, 417, 421, 422, 423, 425, 426, 428, 429, 431, 451, 501, 505, 511,
]);

/** `failed` only where A2A or HTTP defines an error to mean that nothing began. */
export function outcomeOf(rpcCode: number | undefined, status: number | undefined): CallError['outcome'] {
  // Servers raise these two after the agent's code has run, whatever status they put them under.
  if (rpcCode === INTERNAL_ERROR || rpcCode === INVALID_AGENT_RESPONSE) return 'unknown';
  return REFUSING_CODES.has(rpcCode) || REFUSING_STATUSES.has(status) ? 'failed' : 'unknown';
}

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
  /** The agent's own words. The message also has ours, and the agent's URL. */
  said?: string;
}

/** A call to an agent went wrong. */
export class CallError extends InboxError implements Details {
  readonly rpcCode?: number;
  readonly status?: number;
  readonly retryAfterMs?: number;
  readonly mayPass?: boolean;
  readonly said?: string;

  constructor(
    code: ErrorCode,
    /** `failed`: the agent said no, or the call provably never left. */
    readonly outcome: 'failed' | 'unknown',
    message: string,
    { rpcCode, status, retryAfterMs, mayPass, said }: Details = {},
  ) {
    super(code, message);
    Object.assign(this, { rpcCode, status, retryAfterMs, mayPass, said });
  }

  saying(message: string): CallError {
    return new CallError(this.code, this.outcome, message, this);
  }

  /** A copy that is safe to store and log: truncated, and without any credentials that the agent quoted. */
  without(secrets: Iterable<string>): CallError {
    const words = [...secrets]
      .flatMap((secret) => secret.split(' '))
      .filter((word) => word.length >= MIN_SECRET_LENGTH);
    const forms = words.flatMap((word) => [word, percentEncoded(word), JSON.stringify(word).slice(1, -1)]);
    const hide = (text: string): string =>
      truncate(
        forms.reduce((rest, form) => rest.replaceAll(form, '[hidden]'), text),
        MAX_MESSAGE_LENGTH,
      );
    return Object.assign(this.saying(hide(this.message)), { said: this.said && hide(this.said) });
  }
}

const LASTING_RPC_CODES = [
  INVALID_REQUEST,
  METHOD_NOT_FOUND,
  INVALID_PARAMS,
  UNSUPPORTED_OPERATION,
  EXTENSION_REQUIRED,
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
  const { code = 'internal', rpcCode = 0, status = 0 } = (error ?? {}) as Partial<CallError>;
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
  [/\b407\b/, 'the proxy wants other credentials. Check those in INBOX_PROXY_URL'],
  [/ALTNAME/, 'its certificate is for another host name'],
  [/CERT_HAS_EXPIRED/, 'its certificate has expired'],
  [
    /CERT|UNABLE_TO_(VERIFY|GET_ISSUER)/,
    'its certificate is not trusted. Name a private authority in NODE_EXTRA_CA_CERTS',
  ],
  [/WRONG_VERSION_NUMBER|PACKET_LENGTH/, 'it does not speak TLS. Try http:// in place of https://'],
  [/SSL|ECONNRESET/, 'the TLS handshake failed'],
];

/** undici reports a proxy's 407 as an error, after the call has been written to the proxy. */
export function isProxyRefusal(error: unknown): boolean {
  return (error as { code?: unknown }).code === 'UND_ERR_INVALID_ARG' && /\b407\b/.test(messageOf(error));
}

/** Why no connection could be made, in words. */
export function connectionFault(error: unknown): string {
  // A host with several addresses gives an error for each.
  const [cause = error] = (error as Partial<AggregateError>).errors ?? [];
  const { code } = cause as { code?: unknown };
  const fault =
    typeof code === 'string' && !/^UND_ERR_(ABORTED|INVALID_ARG)$/.test(code) ? code : messageOf(cause);
  const advice = CONNECTION_ADVICE.find(([pattern]) => pattern.test(fault))?.[1];
  return advice ? `${advice} (${fault})` : fault;
}
