import type { AgentCard } from '@a2a-js/sdk';
import {
  ClientFactory,
  JsonRpcTransportFactory,
  RestTransportFactory,
  type Client,
} from '@a2a-js/sdk/client';
import { readJson } from '../protocol/json.js';
import { isObject } from '../support/objects.js';
import { messageOf } from '../support/text.js';
import { legacyCompat } from './card.js';
import { CallError, exchange, statusError, type Destination, type HttpAnswer } from './transport.js';

export const INVALID_PARAMS = -32_602;
const TASK_NOT_FOUND = -32_001;
export const TASK_NOT_CANCELABLE = -32_002;
export const PUSH_NOT_SUPPORTED = -32_003;

/** An invalid request, no such method, invalid parameters, an unsupported operation or version. */
const LASTING_RPC_CODES = [-32_600, -32_601, INVALID_PARAMS, -32_004, -32_009];
const LASTING_CODES = ['agent_unauthorized', 'response_too_large', 'wrong_secret'];

/** Whether the same call will go on failing until the agent or its settings change. */
export function cannotWork(error: unknown): boolean {
  const { code = '', rpcCode = 0, message = '' } = error as Partial<CallError>;
  return (
    LASTING_CODES.includes(code) ||
    LASTING_RPC_CODES.includes(rpcCode) ||
    / answered (400|405|501)\b/.test(message)
  );
}

/** HTTP+JSON has no error codes; the SDK names its errors instead. */
const CODES_BY_ERROR_NAME: Record<string, number | undefined> = {
  TaskNotFoundError: TASK_NOT_FOUND,
  TaskNotCancelableError: TASK_NOT_CANCELABLE,
  PushNotificationNotSupportedError: PUSH_NOT_SUPPORTED,
  RequestMalformedError: INVALID_PARAMS,
};

export interface Answer<Decoded> {
  /** The result as the agent wrote it. The SDK's own reading drops some content, such as `{"data": null}`. */
  json?: unknown;
  /** The SDK's reading, where only it knows the wire form: HTTP+JSON on A2A 0.3. */
  decoded?: Decoded;
}

function refusal(rpcCode: number | undefined, said: string): CallError {
  const code = rpcCode === TASK_NOT_FOUND ? 'agent_task_not_found' : 'agent_error';
  return new CallError(
    code,
    'failed',
    `The agent answered with error ${rpcCode ?? 'without a code'}: ${said}`,
    rpcCode,
  );
}

function jsonOf(answer: HttpAnswer): unknown {
  try {
    return readJson(answer.bytes, 'invalid_response');
  } catch {
    // The caller says what is wrong with the answer.
    return undefined;
  }
}

const succeeded = ({ status }: HttpAnswer): boolean => status >= 200 && status < 300;

function rpcResult(answer: HttpAnswer, rpcId: string): unknown {
  const json = jsonOf(answer);
  const { id, error, result } = isObject(json) ? json : {};
  if (answer.status === 401 || answer.status === 403) throw statusError(answer);
  // An agent that could not read the request answers its error with a null id.
  if (isObject(error) && (id === rpcId || id === null)) {
    throw refusal(typeof error.code === 'number' ? error.code : undefined, messageOf(error));
  }
  if (!succeeded(answer)) throw statusError(answer);
  if (result === undefined && !isObject(error)) {
    throw new CallError(
      'invalid_response',
      'unknown',
      `${answer.from} did not answer with a JSON-RPC response`,
    );
  }
  if (id !== rpcId) {
    const given = typeof id === 'object' && id !== null ? 'an object' : JSON.stringify(id ?? null);
    throw new CallError(
      'rpc_id_mismatch',
      'unknown',
      `The response's JSON-RPC id is ${given}, not "${rpcId}"`,
    );
  }
  return result;
}

function restError(answer: HttpAnswer, thrown: unknown): CallError {
  const rpcCode = CODES_BY_ERROR_NAME[(thrown as Error | undefined)?.name ?? ''];
  return rpcCode === undefined ? statusError(answer, messageOf(thrown)) : refusal(rpcCode, messageOf(thrown));
}

/**
 * Makes one call through the SDK, which picks the binding and the version and writes the request.
 * We carry it, under our own JSON-RPC id, and judge the answer.
 */
export async function call<Decoded>(
  card: AgentCard,
  destination: Destination,
  rpcId: string,
  invoke: (client: Client) => Promise<Decoded>,
): Promise<Answer<Decoded>> {
  let sent: Promise<HttpAnswer> | undefined;
  const carry = (rewrite: (body: string) => string): typeof fetch => {
    return async (url, init = {}) => {
      const body = typeof init.body === 'string' ? rewrite(init.body) : undefined;
      sent = exchange(url as string, { ...init, body }, destination);
      const { status, bytes } = await sent;
      return new Response(bytes.length > 0 ? bytes : null, { status });
    };
  };
  const transports = [
    new JsonRpcTransportFactory({
      legacyCompat,
      fetchImpl: carry((body) => JSON.stringify({ ...JSON.parse(body), id: rpcId })),
    }),
    new RestTransportFactory({ legacyCompat, fetchImpl: carry((body) => body) }),
  ];
  const client = await new ClientFactory({ transports }).createFromAgentCard(card);
  const [outcome] = await Promise.allSettled([(async () => invoke(client))()]);
  const thrown: unknown = outcome.status === 'rejected' ? outcome.reason : undefined;
  if (!sent) throw new CallError('invalid_input', 'failed', `The call cannot be made: ${messageOf(thrown)}`);

  const answer = await sent;
  if (client.transport.protocolName === 'JSONRPC') return { json: rpcResult(answer, rpcId) };
  if (!succeeded(answer)) throw restError(answer, thrown);
  if (!client.protocolVersion.startsWith('0.')) return { json: jsonOf(answer) };
  if (outcome.status === 'fulfilled') return { decoded: outcome.value };
  throw new CallError(
    'invalid_response',
    'unknown',
    `The agent's answer cannot be read: ${messageOf(thrown)}`,
  );
}
