import { RequestError } from '../support/errors.js';
import { requestKey, type StoredRequest } from '../redis/stores/requests.js';
import type { Store } from '../redis/store.js';
import type { Runtime } from '../runtime.js';
import { pollFor } from '../support/async.js';
import { compact } from '../support/objects.js';
import { isoTime } from '../support/text.js';
import { idSchema, nameSchema, validate } from '../support/validate.js';
import { newArrival } from '../tasks/arrival.js';
import type { Page, RequestRecord } from '../tasks/records.js';
import { requireAgent } from '../agents/registry.js';
import { requestFilterSchema } from '../agents/schemas.js';

/** How long the sender has to announce a failure, before reconcile does. */
const ANNOUNCE_MS = 5000;

const keyOf = ({ agent, messageId }: Pick<RequestRecord, 'agent' | 'messageId'>): string =>
  requestKey(agent, messageId);

function changed(
  stored: StoredRequest,
  fields: Partial<RequestRecord>,
  dueAt?: number,
): { next: StoredRequest } {
  return {
    next: {
      ...stored,
      dueAt,
      record: compact({ ...stored.record, ...fields, updatedAt: isoTime(Date.now()) }),
    },
  };
}

/** The agent made a task, but under ids that we cannot accept. Sending again would make a second. */
export function hasUnusableAnswer({ error }: Pick<RequestRecord, 'error'>): boolean {
  return error?.code === 'context_mismatch' || error?.code === 'task_id_reused';
}

export function canResend(record: RequestRecord): boolean {
  return record.status === 'failed' && !hasUnusableAnswer(record);
}

/** Binds a request to its answer. The response or the first push may do it; whichever is second changes nothing. */
export function markAnswered(
  store: Store,
  request: Pick<RequestRecord, 'agent' | 'messageId'>,
  answer: Pick<RequestRecord, 'taskId' | 'contextId' | 'message'>,
  onlyIf?: RequestRecord['status'],
): Promise<StoredRequest | undefined> {
  return store.requests.update(keyOf(request), (stored) => {
    if (!stored) return undefined;
    const { status, taskId = answer.taskId, contextId = answer.contextId } = stored.record;
    // News of a task shows that a message before it was not the whole answer.
    const message = answer.message && (stored.record.message ?? answer.message);
    const fields = { status: 'answered', taskId, contextId, message, error: undefined } as const;
    const known = Object.entries(fields).every(
      ([name, value]) => stored.record[name as keyof RequestRecord] === value,
    );
    if (known || status !== (onlyIf ?? status) || hasUnusableAnswer(stored.record)) return undefined;
    return changed(stored, fields);
  });
}

/** Lets the request's task, or its subscribers, know how it stands. Saying the same twice gives one event. */
export function announce({ intake }: Runtime, { record, terms }: StoredRequest): Promise<void> {
  const { agent, taskId, contextId, rpcId, status } = record;
  const arrival = newArrival(agent, 'inbox', { kind: 'request', taskId, contextId, request: record, terms });
  return intake.submit({ ...arrival, id: `${rpcId}.${status}` });
}

/** Ends an attempt that is still pending, and emits its event. A push that answered it first wins. */
export async function markUnanswered(
  runtime: Runtime,
  attempt: RequestRecord,
  status: 'failed' | 'unknown',
  error: RequestRecord['error'],
): Promise<StoredRequest | undefined> {
  const { store } = runtime;
  const isAttempt = (stored: StoredRequest | undefined): stored is StoredRequest =>
    stored?.record.rpcId === attempt.rpcId;
  const settled = await store.requests.update(keyOf(attempt), (stored) =>
    isAttempt(stored) && stored.record.status === 'pending'
      ? changed(stored, { status, error }, store.db.now() + ANNOUNCE_MS)
      : undefined,
  );
  if (!isAttempt(settled) || settled.dueAt === undefined) return settled;
  await announce(runtime, settled);
  return store.requests.update(keyOf(attempt), (stored) =>
    isAttempt(stored) ? { next: { ...stored, dueAt: undefined } } : undefined,
  );
}

/** For a request whose sender died, or is long past its time limit. */
export function markAbandoned(runtime: Runtime, request: RequestRecord): Promise<StoredRequest | undefined> {
  const message = 'The process that was sending this stopped before the agent answered';
  return markUnanswered(runtime, request, 'unknown', { code: 'outcome_unknown', message });
}

export function requestError(record: RequestRecord): RequestError {
  const { code = 'outcome_unknown', message = 'The agent has not answered' } = record.error ?? {};
  return new RequestError(code, message, record);
}

export function answeredOrThrow(record: RequestRecord): RequestRecord {
  if (record.status !== 'answered') throw requestError(record);
  return record;
}

/** The outcome of an attempt that another caller made, and may still be making. */
export async function firstOutcome(runtime: Runtime, stored: StoredRequest): Promise<RequestRecord> {
  const { store } = runtime;
  const look = async (): Promise<StoredRequest | undefined> => {
    const current = await store.requests.get(keyOf(stored.record));
    return current?.record.status === 'pending' ? undefined : current;
  };
  const settled =
    (await pollFor(look, (stored.dueAt ?? 0) - store.db.now())) ??
    (await markAbandoned(runtime, stored.record));
  return answeredOrThrow((settled ?? stored).record);
}

export async function removeRequest(store: Store, { record, webhookId }: StoredRequest): Promise<void> {
  if (webhookId !== undefined) await store.webhooks.delete(webhookId);
  await store.requests.delete(keyOf(record));
}

export async function getRequest(
  { store }: Runtime,
  agent: string,
  id: string,
): Promise<RequestRecord | undefined> {
  return (await store.requests.find(validate(nameSchema, agent, 'agent'), validate(idSchema, id, 'id')))
    ?.record;
}

export async function listRequests(
  { store }: Runtime,
  agent: string,
  filter: object = {},
): Promise<Page<RequestRecord>> {
  const { status, ...options } = validate(requestFilterSchema, filter);
  await requireAgent(store, agent);
  const page = await store.requests.newest(agent, status, options);
  return { ...page, items: page.items.map(({ record }) => record) };
}
