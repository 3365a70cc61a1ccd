// What an agent's HTTP answer means: a result, a refusal, or neither.
import { fromLegacyRest } from '../protocol/legacy-rest.js';
import type { Update } from '../protocol/model.js';
import { TooManyError } from '../protocol/limits.js';
import { parseUpdate } from '../protocol/parse.js';
import { isObject } from '../support/objects.js';
import { messageOf, oneLine } from '../support/text.js';
import {
  CallError,
  CONTENT_TYPE_NOT_SUPPORTED,
  EXTENSION_REQUIRED,
  INVALID_AGENT_RESPONSE,
  INVALID_PARAMS,
  METHOD_NOT_FOUND,
  outcomeOf,
  PUSH_NOT_SUPPORTED,
  TASK_NOT_CANCELABLE,
  TASK_NOT_FOUND,
  UNSUPPORTED_OPERATION,
  VERSION_NOT_SUPPORTED,
} from './errors.js';
import {
  isUnauthorized,
  jsonOf,
  numberIn,
  pauseAskedFor,
  succeeded,
  type HttpAnswer,
} from './http-answer.js';
import { isRetryableConflict } from './quirks.js';
import type { Route } from './routes.js';

const SAYS_NOT_FOUND =
  /\btask(_|\s+(with )?(id:? )?(\S+ )?(was |is )?)?not[ _]?found|no (such )?task\b|unknown task|\btask \S* ?does not exist/i;

/** HTTP+JSON has no error codes, but servers name the error in the body. */
const CODES_BY_NAME: [RegExp, number][] = [
  [/INVALID_AGENT_RESPONSE|InvalidAgentResponse/, INVALID_AGENT_RESPONSE],
  [/EXTENSION_SUPPORT_REQUIRED|ExtensionSupportRequired/, EXTENSION_REQUIRED],
  [/CONTENT_TYPE_NOT_SUPPORTED|ContentTypeNotSupported/, CONTENT_TYPE_NOT_SUPPORTED],
  [/TASK_NOT_CANCELABLE|TaskNotCancelable|not (be )?cancel/i, TASK_NOT_CANCELABLE],
  [/PUSH_NOTIFICATION_NOT_SUPPORTED|PushNotificationNotSupported/, PUSH_NOT_SUPPORTED],
  [/UNSUPPORTED_OPERATION|UnsupportedOperationError/, UNSUPPORTED_OPERATION],
  [/VERSION_NOT_SUPPORTED/, VERSION_NOT_SUPPORTED],
  [/INVALID_PARAMS/, INVALID_PARAMS],
];

/** The agent's own words, without the markup of an error page. */
function quote({ bytes }: HttpAnswer): string {
  const text = String(bytes.subarray(0, 20_000));
  return oneLine(
    text.trimStart().startsWith('<') ? text.replace(/<(style|script)[^]*?<\/\1>|<[^>]*>/gi, ' ') : text,
  );
}

/** An error's code, if it is a whole number. */
const asCode = (code: unknown): number | undefined =>
  Number.isSafeInteger(code) ? (code as number) : undefined;

function rpcError(error: Record<string, unknown>, status?: number): CallError {
  const rpcCode = asCode(error.code);
  const said =
    messageOf(error) +
    (error.data === undefined || error.data === null ? '' : ` ${JSON.stringify(error.data)}`);
  const message = `The agent answered with error ${rpcCode ?? 'without a code'}: ${said}`;
  const isNotFound =
    rpcCode === TASK_NOT_FOUND || (rpcCode !== METHOD_NOT_FOUND && SAYS_NOT_FOUND.test(said));
  const mayPass = (status !== undefined && isRetryableConflict(rpcCode, status)) || undefined;
  const code = isNotFound ? 'agent_task_not_found' : 'agent_error';
  return new CallError(code, outcomeOf(rpcCode, status), message, { rpcCode, status, mayPass, said });
}

/** The error for an HTTP status that is not a success. */
export function statusError(answer: HttpAnswer, rpcCode?: number): CallError {
  const { status, from, withheld } = answer;
  const said = quote(answer);
  const message = `${from} answered ${status}${said && `: ${said}`}`;
  if (isUnauthorized(answer)) {
    const advice = withheld
      ? 'Credentials go only to the origin of its url or endpoint, and this is another. Set endpoint to send them here.'
      : "Check the agent's credentials.";
    return new CallError('agent_unauthorized', 'failed', `${advice} ${message}`, { status, said });
  }
  const retryAfterMs = pauseAskedFor(answer);
  if (retryAfterMs !== undefined)
    return new CallError('agent_error', 'failed', message, { status, said, retryAfterMs, mayPass: true });
  // The code may have been read from words, so it cannot turn a 5xx into a refusal.
  const outcome = outcomeOf(undefined, status) === 'failed' ? outcomeOf(rpcCode, status) : 'unknown';
  const code = rpcCode === TASK_NOT_FOUND ? 'agent_task_not_found' : 'agent_error';
  return new CallError(code, outcome, message, { status, said, rpcCode });
}

/** The result in a JSON-RPC response, be it a whole answer or one event of a stream. */
export function rpcResult(json: unknown, rpcId: string, from: string): unknown {
  const { id = null, error, result } = isObject(json) ? json : {};
  // An agent that could not read the request answers its error with no id.
  if (isObject(error) && (id === rpcId || id === null)) throw rpcError(error);
  if (result === undefined && !isObject(error))
    throw new CallError('invalid_response', 'unknown', `${from} did not answer with a JSON-RPC response`);
  if (id === rpcId) return result;
  const given = typeof id === 'object' && id !== null ? 'an object' : JSON.stringify(id);
  throw new CallError('rpc_id_mismatch', 'unknown', `The response's JSON-RPC id is ${given}, not "${rpcId}"`);
}

/** The A2A error that an HTTP+JSON error stands for, by the name in it or else by its code. */
function codeIn(said: string, code = 0): number | undefined {
  const named = CODES_BY_NAME.find(([name]) => name.test(said))?.[1];
  if (named !== INVALID_AGENT_RESPONSE && SAYS_NOT_FOUND.test(said)) return TASK_NOT_FOUND;
  return named ?? (code < 0 ? code : undefined);
}

function restError(answer: HttpAnswer): CallError {
  const json = jsonOf(answer);
  const { code } = isObject(json) ? (isObject(json.error) ? json.error : json) : {};
  return statusError(answer, codeIn(quote(answer), asCode(code)));
}

/** The same for an error that comes as an event of a stream, where its `code` may be an HTTP status. */
export function streamedRestError(error: Record<string, unknown>): CallError {
  const code = asCode(error.code) ?? 0;
  const status = code > 0 ? code : undefined;
  const rpcCode = (status ?? 0) < 500 ? codeIn(JSON.stringify(error), code) : undefined;
  return rpcError({ ...error, code: rpcCode }, status);
}

/** The result of a call, in a form that `parseUpdate` reads. Throws if there is none. */
export function resultIn(answer: HttpAnswer, route: Route, rpcId: string): unknown {
  const json = jsonOf(answer);
  if (route.binding === 'HTTP+JSON') {
    if (!succeeded(answer)) throw restError(answer);
    return route.version === '0.3' ? fromLegacyRest(json) : json;
  }
  if (succeeded(answer)) return rpcResult(json, rpcId, answer.from);
  // A gateway's own errors have a "code" too, but it is no JSON-RPC one.
  const { error, jsonrpc } = isObject(json) ? json : {};
  const isRpc = isObject(error) && (jsonrpc !== undefined || numberIn(error.code) < 0);
  // For these refusals, the HTTP status says more than any error in the body.
  const goesByStatus = isUnauthorized(answer) || pauseAskedFor(answer) !== undefined;
  throw isRpc && !goesByStatus ? rpcError(error, answer.status) : statusError(answer);
}

export function toUpdate(result: unknown): Update {
  try {
    return parseUpdate(result);
  } catch (error) {
    throw error instanceof TooManyError
      ? new CallError('response_too_large', 'unknown', `The agent's answer was refused. ${error.message}`)
      : new CallError(
          'invalid_response',
          'unknown',
          `The agent's answer cannot be read: ${messageOf(error)}`,
        );
  }
}
