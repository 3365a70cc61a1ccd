// What sending a new message and sending a reply share.
import { randomUUID } from 'node:crypto';
import { accessWrite, type Access } from '../agents/credentials.js';
import { requireAgent } from '../agents/registry.js';
import { noSuchTask } from '../agents/task-refs.js';
import { newWebhookId } from '../agents/webhooks.js';
import { requireAddress, type Outgoing } from '../client/client.js';
import type { Part } from '../protocol/model.js';
import { promptOf } from '../protocol/text.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import { requestKey } from '../redis/stores/requests.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { fingerprint } from '../support/ids.js';
import { compact } from '../support/objects.js';
import { isoTime } from '../support/text.js';
import { activeTraceparent, traced, validTraceparent } from '../support/tracing.js';
import { validate } from '../support/validate.js';
import {
  requestSubject,
  taskSubject,
  type MessageExtras,
  type StoredRequest,
  type Terms,
} from '../tasks/arrival.js';
import type { Head } from '../tasks/head.js';
import type { RequestRecord } from '../tasks/records.js';
import { warnOf } from './answer.js';
import { Dispatch, senderDueAt } from './dispatch.js';
import { removeErasedRequest, tidyIfErased } from './erased.js';
import { answeredOrThrow } from './errors.js';
import { start } from './ledger.js';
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
}

/** What the attempt replaces: an earlier attempt with the same messageId, and an earlier answer to the same question. */
interface Earlier {
  request?: StoredRequest;
  reply?: StoredRequest;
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
  const {
    messageId = randomUUID(),
    contextId,
    referenceTaskIds,
    data,
    labels,
    deadlineMs,
    inputDeadlineMs,
  } = options;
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

function extrasIn({
  metadata,
  extensions,
  acceptedOutputModes,
  requestMetadata,
}: SendOptions): MessageExtras {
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

export function newAttempt(
  runtime: Runtime,
  { agent, message, options, terms, print, given }: Prepared,
  earlier: StoredRequest | undefined,
  question?: { id: string; seq: number },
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
  };
  return {
    record: compact({ ...ids, status: options.queue ? 'queued' : 'pending', createdAt: now, updatedAt: now }),
    terms,
    content: print,
    ownLabels: given.isRefinement ? (given.labels ?? {}) : undefined,
    rpcIds: [],
    webhookId: question ? undefined : (earlier?.webhookId ?? newWebhookId()),
    afterSeq: question?.seq ?? 0,
    ...(options.queue ? { queued: extrasIn(options) } : { dueAt: senderDueAt(runtime) }),
  };
}

/** Stores an attempt with its credentials, and sends it unless it is queued. Undefined if another caller came first. */
export function begin(
  runtime: Runtime,
  prepared: Prepared,
  attempt: StoredRequest,
  access: Access,
  earlier: Earlier,
): Promise<RequestRecord | undefined> {
  const { terms, record } = attempt;
  const attributes = {
    'a2a.agent': record.agent,
    'a2a.message_id': record.messageId,
    'a2a.task_id': record.taskId,
  };
  return traced('send', terms.traceparent, attributes, (traceparent) =>
    storeAndSend(runtime, prepared, { ...attempt, terms: { ...terms, traceparent } }, access, earlier),
  );
}

async function storeAndSend(
  runtime: Runtime,
  prepared: Prepared,
  attempt: StoredRequest,
  access: Access,
  earlier: Earlier,
): Promise<RequestRecord | undefined> {
  const { agent, message, options, basis } = prepared;
  const { taskId, messageId } = attempt.record;
  await runtime.intake.reserve(JSON.stringify(message).length);
  const subject =
    taskId === undefined ? requestSubject(agent.name, messageId) : taskSubject(agent.name, taskId);
  const { guards, commands } = runtime.store.requests.beginning(attempt, message.parts, earlier.reply);
  const credentials = await accessWrite(runtime, subject, access);
  const news = { kind: 'begun', attempt, replaces: earlier.request?.record, force: options.force } as const;
  const stored = await start(runtime, attempt.record, news, {
    guards: [...guards, ...credentials.guards],
    commands: [...commands, ...credentials.commands],
  });
  if (!stored) return undefined;
  // The request copies content from a task, and an erasure of that task that ended before this write has missed the copy.
  if (
    basis !== undefined &&
    (await tidyIfErased(runtime, basis).catch(
      warnOf(runtime, stored.record, 'Could not look for an erasure'),
    ))
  ) {
    await removeErasedRequest(runtime, stored);
    throw noSuchTask(agent.name);
  }
  if (stored.queued) return stored.record;
  return answeredOrThrow(await new Dispatch(runtime, agent, stored, message).run());
}

export function sameContext(head: Head, given: string | undefined): string | undefined {
  const { contextId = given } = head.about;
  if (given !== undefined && given !== contextId)
    throw new InboxError('invalid_input', "contextId: is not the task's");
  return contextId;
}
