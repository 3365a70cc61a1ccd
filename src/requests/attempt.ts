// What sending a new message and sending a reply share.
import { randomUUID } from 'node:crypto';
import { accessWrite, type Access } from '../agents/credentials.js';
import { requireAgent } from '../agents/registry.js';
import { noSuchTask } from '../agents/task-refs.js';
import { newWebhookId } from '../agents/webhooks.js';
import { requireAddress, type Outgoing } from '../client/client.js';
import type { Part } from '../protocol/model.js';
import { promptOf } from '../protocol/text.js';
import { together, type Write } from '../redis/connection/database.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import { requestKey } from '../redis/stores/requests.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { fingerprint } from '../support/ids.js';
import { compact } from '../support/objects.js';
import { isoTime } from '../support/text.js';
import { activeTraceparent, traced, validTraceparent } from '../support/tracing.js';
import { validate } from '../support/validate.js';
import { taskSubject, type MessageExtras, type StoredRequest, type Terms } from '../tasks/arrival.js';
import type { Head } from '../tasks/head.js';
import type { RequestRecord } from '../tasks/records.js';
import { warnOf } from './answer.js';
import { accessSubject, Dispatch, senderDueAt, spanAttributes } from './dispatch.js';
import { removeErasedRequest, tidyIfErased } from './erased.js';
import { answeredOrThrow } from './errors.js';
import { start, starting } from './ledger.js';
import { partsSchema, textSchema, type Content, type SendOptions } from './options.js';
import { differenceFrom, type Given } from './repeats.js';

export interface Prepared {
  agent: StoredAgent;
  message: Outgoing & { messageId: string };
  options: SendOptions;
  terms: Terms;
  /** The fingerprint of what the agent would get, ids aside. */
  print: string;
  given: Given;
  /** The subject of the task that it replies to or refines. */
  basis?: string;
  groupId?: string;
}

export interface Beginning {
  /** The credentials to store with the attempt. */
  access: Access;
  /** The attempt with the same messageId that this one replaces. */
  earlier: StoredRequest | undefined;
  /** For a reply: its question, and the earlier answer to that question. */
  question?: { id: string; seq: number; earlierReply: StoredRequest | undefined };
}

export async function prepare(
  runtime: Runtime,
  name: string,
  content: Content,
  options: SendOptions,
  taskId?: string,
): Promise<Prepared> {
  const parts: Part[] =
    typeof content === 'string'
      ? [{ text: validate(textSchema, content, 'text') }]
      : validate(partsSchema, content, 'parts');
  const agent = await requireAgent(runtime.store, name);
  requireAddress(agent);
  const { messageId = randomUUID(), contextId, referenceTaskIds } = options;
  const { data, labels, deadlineMs, inputDeadlineMs } = options;
  const said = JSON.parse(
    JSON.stringify({ parts, taskId, contextId, referenceTaskIds, ...extrasIn(options) }),
  ) as Outgoing;
  return {
    agent,
    message: { ...said, messageId },
    options,
    terms: {
      data,
      labels,
      deadlineMs,
      inputDeadlineMs,
      prompt: taskId === undefined ? promptOf({ parts }) : undefined,
      traceparent: validTraceparent(options.traceparent) ?? activeTraceparent(),
    },
    print: fingerprint(said),
    given: { labels, headers: options.headers },
    basis: taskId === undefined ? undefined : taskSubject(agent.name, taskId),
  };
}

export function extrasIn(options: MessageExtras): MessageExtras {
  const { metadata, extensions, acceptedOutputModes, requestMetadata } = options;
  return { metadata, extensions, acceptedOutputModes, requestMetadata };
}

/** What was stored under this messageId before, if anything. */
export async function earlierAttempt(
  runtime: Runtime,
  { agent, message, print, given }: Prepared,
): Promise<StoredRequest | undefined> {
  const earlier = await runtime.store.requests.get(requestKey(agent.name, message.messageId));
  const difference = earlier && (await differenceFrom(runtime, earlier, print, given));
  if (difference)
    throw new InboxError(
      'message_conflict',
      `This messageId was already used for a message with other ${difference}`,
    );
  return earlier;
}

/**
 * Whether `stored` is a new attempt by another caller. `lost` is what this caller passed to a `begin` that stored nothing.
 * That alone proves no rival, since a failed request is also rewritten to note that its event has gone out.
 */
export function isRival(stored: StoredRequest, lost: Beginning | undefined): boolean {
  const replaced = [lost?.earlier, lost?.question?.earlierReply];
  return lost !== undefined && !replaced.some((each) => each?.record.rpcId === stored.record.rpcId);
}

function newAttempt(
  runtime: Runtime,
  { agent, message, options, terms, print, given, groupId }: Prepared,
  { earlier, question }: Partial<Beginning> = {},
): StoredRequest {
  const now = isoTime(runtime.store.db.now());
  const { messageId, taskId, contextId, referenceTaskIds } = message;
  const ids = {
    agent: agent.name,
    rpcId: randomUUID(),
    messageId,
    taskId,
    contextId,
    inReplyTo: question?.id,
    referenceTaskIds,
    groupId: groupId ?? earlier?.record.groupId,
  };
  return {
    record: compact({ ...ids, status: options.queue ? 'queued' : 'pending', createdAt: now, updatedAt: now }),
    // A member that is sent again stays in its group.
    terms: earlier ? { ...terms, member: earlier.terms.member } : terms,
    content: print,
    ownLabels: given.isRefinement ? (given.labels ?? {}) : undefined,
    rpcIds: [],
    webhookId: question ? undefined : (earlier?.webhookId ?? newWebhookId()),
    afterSeq: question?.seq ?? 0,
    ...(options.queue
      ? { queued: extrasIn(options) }
      : { dueAt: senderDueAt(runtime), extras: extrasIn(options) }),
  };
}

/** The write that queues a new message as part of a larger one. It fails if the messageId is taken. */
export async function queueing(runtime: Runtime, prepared: Prepared): Promise<Write> {
  const attempt = newAttempt(runtime, prepared);
  const { headers = {} } = prepared.options;
  const access = Object.keys(headers).length > 0 ? { headers } : {};
  return together([
    starting(runtime, attempt),
    runtime.store.requests.beginning(attempt, prepared.message.parts),
    await accessWrite(runtime, accessSubject(attempt.record), access),
  ]);
}

/** Stores a new attempt with its credentials, and sends it unless it is queued. Undefined if another write came first. */
export function begin(
  runtime: Runtime,
  prepared: Prepared,
  beginning: Beginning,
): Promise<RequestRecord | undefined> {
  const { agent, message, options, terms, basis } = prepared;
  const { access, earlier, question } = beginning;
  const untraced = newAttempt(runtime, prepared, beginning);
  const { record } = untraced;
  return traced('send', terms.traceparent, spanAttributes(record), async (traceparent) => {
    const attempt = { ...untraced, terms: { ...untraced.terms, traceparent } };
    // Its call would be cut off, and leave the outcome unknown.
    if (runtime.closing.aborted && !options.queue)
      throw new InboxError('closed', 'The inbox is closing, so it begins no send');
    await runtime.intake.reserve(JSON.stringify(message).length);
    runtime.heartbeat.expectWorker();
    const content = runtime.store.requests.beginning(attempt, message.parts, question?.earlierReply);
    const credentials = await accessWrite(runtime, accessSubject(record), access);
    const news = { kind: 'begun', attempt, replaces: earlier?.record, force: options.force } as const;
    const stored = await start(runtime, record, news, together([content, credentials]));
    if (!stored) return undefined;
    // The request copies content from a task, and an erasure of that task that ended before this write has missed the copy.
    const warn = warnOf(runtime, record, 'Could not check for an erasure');
    if (basis !== undefined && (await tidyIfErased(runtime, basis).catch(warn))) {
      await removeErasedRequest(runtime, stored);
      throw noSuchTask(agent.name);
    }
    if (stored.queued) return stored.record;
    return answeredOrThrow(await new Dispatch(runtime, agent, stored, message).run());
  });
}

export function sameContext(head: Head, given: string | undefined): string | undefined {
  const { contextId = given } = head.about;
  if (given !== undefined && given !== contextId)
    throw new InboxError('invalid_input', "contextId: is not the task's");
  return contextId;
}
