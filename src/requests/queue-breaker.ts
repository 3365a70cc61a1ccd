// What the outcomes of queued sends mean for their agent's breakers.
import { credentialsOfRequest } from '../agents/credentials.js';
import {
  EXTENSION_REQUIRED,
  METHOD_NOT_FOUND,
  TASK_NOT_FOUND,
  VERSION_NOT_SUPPORTED,
  type CallError,
} from '../client/errors.js';
import type { Standing } from '../redis/stores/breakers.js';
import type { Runtime } from '../runtime.js';
import { afterSuccess, FAILURES_TO_OPEN, afterFailure } from '../scheduling/breaker.js';
import type { StoredRequest } from '../tasks/arrival.js';

export type SendFailure = Pick<
  CallError,
  'code' | 'message' | 'outcome' | 'mayPass' | 'retryAfterMs' | 'rpcCode' | 'status'
>;

const REFUSALS = new Set(['agent_error', 'agent_unauthorized', 'invalid_card', 'token_refused']);
const ABOUT_CREDENTIALS = new Set(['token_unavailable', 'authorize_failed']);
const RPC_CODES_FOR_ANY_MESSAGE = new Set([METHOD_NOT_FOUND, EXTENSION_REQUIRED, VERSION_NOT_SUPPORTED]);
const STATUSES_FOR_ONE_MESSAGE = new Set<unknown>([400, 409, 413, 415, 422]);

function mayBeTheMessage({ code, rpcCode, status }: SendFailure): boolean {
  if (code !== 'agent_error') return false;
  return rpcCode === undefined
    ? STATUSES_FOR_ONE_MESSAGE.has(status)
    : !RPC_CODES_FOR_ANY_MESSAGE.has(rpcCode);
}

/** Taking a request from the queue is its last change before it leaves. */
const leftAt = ({ record }: StoredRequest): number => Date.parse(record.updatedAt);

/** Returns whether the message stays queued, since the refusal may yet turn out to be one that all messages get. */
function noteRefusal(standing: Standing, request: StoredRequest, failure: SendFailure, now: number): boolean {
  // It was refused during an outage, and is refused again although other messages now pass.
  if (!standing.breaker && (request.refusedAt ?? Infinity) <= (standing.closedAt ?? 0)) return false;
  const kind = `${failure.code} ${failure.rpcCode} ${failure.status}`;
  const earlier = standing.refusals?.kind === kind ? standing.refusals : undefined;
  const messageIds = [...new Set([...(earlier?.messageIds ?? []), request.record.messageId])];
  const refusals = {
    kind,
    mayBeTheMessage: mayBeTheMessage(failure),
    since: Math.min(earlier?.since ?? Infinity, leftAt(request)),
    messageIds: messageIds.slice(-FAILURES_TO_OPEN),
  };
  standing.refusals = refusals;
  const refused = { cause: 'refusals', message: failure.message } as const;
  if (standing.breaker || refusals.messageIds.length >= (refusals.mayBeTheMessage ? FAILURES_TO_OPEN : 2))
    standing.breaker = afterFailure(standing.breaker, refused, now, refusals);
  return true;
}

/** Call it before the request's own outcome is stored. Resolves to whether a refused message stays queued. */
export async function noteQueuedFailure(
  runtime: Runtime,
  request: StoredRequest,
  failure: SendFailure,
): Promise<boolean> {
  const { code, message, outcome, mayPass, retryAfterMs, rpcCode } = failure;
  // The call has stored a Retry-After by itself.
  if (retryAfterMs !== undefined) return false;
  // Our own outage says nothing about the agent.
  if (outcome === 'failed' && (code === 'redis_unavailable' || code === 'closed')) return false;
  let isKept = false;
  const credentials = await credentialsOfRequest(runtime, request.record);
  await runtime.store.breakers.change(request.record.agent, credentials, (all, standing, now) => {
    const away = { cause: 'unreachable', message } as const;
    if (ABOUT_CREDENTIALS.has(code)) {
      standing.breaker = afterFailure(standing.breaker, away, now);
    } else if (outcome === 'unknown' || mayPass) {
      // One is enough, since each further try may cost an unknown outcome.
      all.away = afterFailure(all.away, away, now);
    } else if (REFUSALS.has(code) && rpcCode !== TASK_NOT_FOUND) {
      all.away = afterSuccess(all.away, leftAt(request), now);
      isKept = noteRefusal(standing, request, failure, now);
    }
  });
  return isKept;
}

export async function noteQueuedAnswer(runtime: Runtime, request: StoredRequest): Promise<void> {
  const { breakers } = runtime.store;
  const { agent } = request.record;
  if (!(await breakers.get(agent))) return;
  await breakers.change(agent, await credentialsOfRequest(runtime, request.record), (all, standing, now) => {
    const breaker = afterSuccess(standing.breaker, leftAt(request), now);
    if (standing.breaker && !breaker) standing.closedAt = now;
    if (!breaker && leftAt(request) >= (standing.refusals?.since ?? 0)) standing.refusals = undefined;
    standing.breaker = breaker;
    all.away = afterSuccess(all.away, leftAt(request), now);
  });
}

/** Opens the agent's breaker. The call may have died with the agent, so the queue probes it before it sends more. */
export function noteDeadSender({ store }: Runtime, agent: string): Promise<void> {
  const failure = { cause: 'unreachable', message: 'A sender stopped during its call' } as const;
  return store.breakers.change(agent, '', (all, _standing, now) => {
    all.away = afterFailure(all.away, failure, now);
  });
}
