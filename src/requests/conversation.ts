import { randomUUID } from 'node:crypto';
import { accessOf, accessWrite, type Access } from '../agents/credentials.js';
import { requireAgent } from '../agents/registry.js';
import { requireTask } from '../agents/task-refs.js';
import { newWebhookId } from '../agents/webhooks.js';
import { requireAddress, type Outgoing } from '../client/client.js';
import { shapeReply } from '../client/quirks.js';
import { isTerminal, isWaiting, type Part } from '../protocol/model.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import { requestKey } from '../redis/stores/requests.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { fingerprint } from '../support/ids.js';
import { compact, isObject } from '../support/objects.js';
import { isoTime } from '../support/text.js';
import { validate } from '../support/validate.js';
import {
  requestSubject,
  taskSubject,
  type MessageExtras,
  type StoredRequest,
  type Terms,
} from '../tasks/arrival.js';
import type { InboxEvent } from '../tasks/events.js';
import { currentQuestion, type Head, type TaskHead } from '../tasks/head.js';
import type { RequestRecord, TaskRecord, TaskRef } from '../tasks/records.js';
import { markOf, mayBeSame } from '../tasks/status-marks.js';
import { Dispatch, senderDueAt } from './dispatch.js';
import { answeredOrThrow } from './errors.js';
import { firstOutcome, start } from './ledger.js';
import {
  partsSchema,
  replyOptionsSchema,
  sendOptionsSchema,
  textSchema,
  type Content,
  type ReplyOptions,
  type SendOptions,
} from './options.js';
import { canResend } from './rules.js';

interface Prepared {
  agent: StoredAgent;
  message: Outgoing & { messageId: string };
  options: SendOptions;
  terms: Terms;
  /** The fingerprint of what the agent would get, ids aside. */
  print: string;
}

async function prepare(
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
    terms: { data, labels, deadlineMs, inputDeadlineMs },
    print: fingerprint(said),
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
async function earlierAttempt(
  { store }: Runtime,
  { agent, message, print }: Prepared,
): Promise<StoredRequest | undefined> {
  const earlier = await store.requests.get(requestKey(agent.name, message.messageId));
  if (earlier && earlier.content !== print)
    throw new InboxError(
      'message_conflict',
      'This messageId was already used for a message with other content',
    );
  return earlier;
}

function newAttempt(
  runtime: Runtime,
  { agent, message, options, terms, print }: Prepared,
  earlier: StoredRequest | undefined,
  question?: { id: string; seq: number },
): StoredRequest {
  const now = isoTime(Date.now());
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
    rpcIds: [],
    webhookId: question ? undefined : (earlier?.webhookId ?? newWebhookId()),
    afterSeq: question?.seq ?? 0,
    ...(options.queue ? { queued: extrasIn(options) } : { dueAt: senderDueAt(runtime) }),
  };
}

/** Stores an attempt with its credentials, and sends it unless it is queued. Undefined if another caller came first. */
async function begin(
  runtime: Runtime,
  prepared: Prepared,
  attempt: StoredRequest,
  access: Access,
  earlier: { request?: StoredRequest; reply?: StoredRequest },
): Promise<RequestRecord | undefined> {
  const { agent, message, options } = prepared;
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
  if (!stored || stored.queued) return stored?.record;
  return answeredOrThrow(await new Dispatch(runtime, agent, stored, message).run());
}

async function beginTask(
  runtime: Runtime,
  prepared: Prepared,
  inherited: Access = {},
): Promise<RequestRecord> {
  const { headers = inherited.headers, force } = prepared.options;
  for (let raced = false; ; raced = true) {
    const earlier = await earlierAttempt(runtime, prepared);
    // Concurrent callers with one messageId share one outcome, even a failure.
    if (earlier && (raced || !canResend(earlier.record, force))) return firstOutcome(runtime, earlier);
    const record = await begin(
      runtime,
      prepared,
      newAttempt(runtime, prepared, earlier),
      { ...inherited, headers },
      { request: earlier },
    );
    if (record) return record;
  }
}

function sameContext(head: Head, given: string | undefined): string | undefined {
  const { contextId = given } = head.about;
  if (given !== undefined && given !== contextId)
    throw new InboxError('invalid_input', "contextId: is not the task's");
  return contextId;
}

export async function send(
  runtime: Runtime,
  agent: string,
  content: Content,
  options: SendOptions = {},
): Promise<RequestRecord> {
  return beginTask(runtime, await prepare(runtime, agent, content, validate(sendOptionsSchema, options)));
}

export async function refine(
  runtime: Runtime,
  task: TaskRef,
  content: Content,
  given: SendOptions = {},
): Promise<RequestRecord> {
  const options = validate(sendOptionsSchema, given);
  const head = await requireTask(runtime, task);
  const { agent, taskId, data, labels } = head.about;
  const refinement = {
    ...options,
    contextId: sameContext(head, options.contextId),
    referenceTaskIds: [...new Set([taskId as string, ...(options.referenceTaskIds ?? [])])],
    data: options.data === undefined ? data : options.data,
    labels: { ...labels, ...options.labels },
  };
  return beginTask(
    runtime,
    await prepare(runtime, agent, content, refinement),
    await accessOf(runtime, head.subject, head),
  );
}

/** Throws if the question is closed, or already has an answer that did not fail. */
function requireOpen(task: TaskHead, questionId: string | undefined, answered: boolean): string {
  if (isTerminal(task.state)) {
    throw new InboxError(
      'task_ended',
      `The task has ended as ${task.state} and takes no reply. To go on from it, use refine.`,
    );
  }
  if (task.continuedAs !== undefined)
    throw new InboxError('question_closed', `The task has been continued as "${task.continuedAs}"`);
  if (answered) throw new InboxError('question_answered', 'This question already has another answer');
  if (questionId === undefined || questionId !== currentQuestion(task)) {
    throw new InboxError('question_closed', 'The task is not waiting for an answer to this question');
  }
  return questionId;
}

/** The record that the caller has seen: the one given, or the one that the given event carries. */
function recordIn(ref: TaskRef): Partial<TaskRecord> {
  return 'task' in ref && isObject(ref.task) ? ref.task : ref;
}

/** The question that an event asked, or that a record shows as open. */
function questionIn(ref: TaskRef): string | undefined {
  if (!isObject(ref)) return undefined;
  const { type, id } = ref as Partial<InboxEvent>;
  return type === 'task.input-required' || type === 'task.auth-required' ? id : recordIn(ref).openQuestion;
}

/** A record names no question while a reply to it is under way, but its status still shows which one that is. */
function showsOtherQuestion(ref: TaskRef, task: TaskHead): boolean {
  const { state, status } = recordIn(ref);
  return (
    state !== undefined &&
    status !== undefined &&
    isWaiting(state) &&
    !mayBeSame(markOf({ state, status }), markOf(task))
  );
}

export async function reply(
  runtime: Runtime,
  question: TaskRef,
  content: Content,
  given: ReplyOptions = {},
): Promise<RequestRecord> {
  const { requests } = runtime.store;
  const { inReplyTo = questionIn(question), ...options } = validate(replyOptionsSchema, given);

  for (let raced = false; ; raced = true) {
    const head = await requireTask(runtime, question);
    const { about, task, subject } = head;
    const contextId = sameContext(head, options.contextId);
    const prepared = await prepare(runtime, about.agent, content, { ...options, contextId }, about.taskId);
    const questionId = inReplyTo ?? (showsOtherQuestion(question, task) ? undefined : task.questionId);

    const earlier = await earlierAttempt(runtime, prepared);
    if (earlier && !canResend(earlier.record, options.force && !raced)) return firstOutcome(runtime, earlier);
    const answer = questionId === undefined ? undefined : await requests.answerTo(subject, questionId);
    const stands = answer !== undefined && !canResend(answer.record, options.force);
    if (answer?.content === prepared.print && (stands || raced)) return firstOutcome(runtime, answer);

    // An agent that answered a reply with a bare message has left its question open.
    const id = requireOpen(task, questionId, stands && answer.record.message === undefined);
    const { maxTurns = Infinity } = prepared.agent;
    if ((task.turns ?? 0) >= maxTurns && task.replyId === undefined)
      throw new InboxError(
        'too_many_turns',
        `The task has had ${maxTurns} replies, which is its agent's maxTurns`,
      );

    prepared.message.parts = shapeReply(task.status.message, prepared.message.parts);
    const attempt = newAttempt(runtime, prepared, earlier, { id, seq: task.statusSeq });
    const record = await begin(
      runtime,
      prepared,
      attempt,
      { headers: options.headers },
      { request: earlier, reply: answer },
    );
    if (record) return record;
  }
}
