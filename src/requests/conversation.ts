import { randomUUID } from 'node:crypto';
import { requireAgent } from '../agents/registry.js';
import { requireTask } from '../agents/task-refs.js';
import { newWebhookId } from '../agents/webhooks.js';
import { requireUrl } from '../client/client.js';
import { isTerminal, isWaiting, type Message, type Part } from '../protocol/model.js';
import type { StoredAgent } from '../redis/store.js';
import { requestKey } from '../redis/stores/requests.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { fingerprint } from '../support/ids.js';
import { compact, isObject } from '../support/objects.js';
import { isoTime } from '../support/text.js';
import { validate } from '../support/validate.js';
import type { StoredRequest, Terms } from '../tasks/arrival.js';
import type { InboxEvent } from '../tasks/events.js';
import { currentQuestion, type Head, type TaskHead } from '../tasks/head.js';
import type { RequestRecord, TaskRecord, TaskRef } from '../tasks/records.js';
import { markOf, mayBeSame } from '../tasks/status-marks.js';
import { Dispatch } from './dispatch.js';
import { begin, firstOutcome } from './ledger.js';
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

/** A sender that has not reported this long after its time limit is taken for dead. */
const GRACE_MS = 2000;

interface Outgoing {
  agent: StoredAgent;
  message: Omit<Message, 'role'> & { messageId: string };
  terms: Terms;
  /** The fingerprint of what the agent would get, ids aside. */
  content: string;
}

async function prepare(
  runtime: Runtime,
  name: string,
  content: Content,
  options: SendOptions,
  taskId?: string,
): Promise<Outgoing> {
  const parts: Part[] =
    typeof content === 'string'
      ? [{ text: validate(textSchema, content, 'text') }]
      : validate(partsSchema, content, 'parts');
  const agent = await requireAgent(runtime.store, name);
  requireUrl(agent);
  const {
    messageId = randomUUID(),
    contextId,
    referenceTaskIds,
    metadata,
    data,
    labels,
    deadlineMs,
    inputDeadlineMs,
  } = options;
  const said = JSON.parse(JSON.stringify({ parts, taskId, contextId, referenceTaskIds, metadata })) as Omit<
    Message,
    'role'
  >;
  return {
    agent,
    message: { ...said, messageId },
    terms: { data, labels, deadlineMs, inputDeadlineMs },
    content: fingerprint(said),
  };
}

/** What was stored under this messageId before, if anything. */
async function earlierAttempt(
  { store }: Runtime,
  { agent, message, content }: Outgoing,
): Promise<StoredRequest | undefined> {
  const earlier = await store.requests.get(requestKey(agent.name, message.messageId));
  if (earlier && earlier.content !== content) {
    throw new InboxError(
      'message_conflict',
      'This messageId was already used for a message with other content',
    );
  }
  return earlier;
}

function newAttempt(
  { settings, store }: Runtime,
  { agent, message, terms, content }: Outgoing,
  earlier: StoredRequest | undefined,
  question?: { id: string; seq: number },
): StoredRequest {
  const now = Date.now();
  const rpcId = randomUUID();
  const { messageId, taskId, contextId, referenceTaskIds } = message;
  const ids = {
    agent: agent.name,
    rpcId,
    messageId,
    taskId,
    contextId,
    inReplyTo: question?.id,
    referenceTaskIds,
  };
  return {
    record: compact({ ...ids, status: 'pending', createdAt: isoTime(now), updatedAt: isoTime(now) }),
    terms,
    content,
    rpcIds: [],
    webhookId: question ? undefined : (earlier?.webhookId ?? newWebhookId()),
    afterSeq: question?.seq ?? 0,
    dueAt: store.db.now() + settings.agentTimeoutMs + GRACE_MS,
  };
}

async function start(runtime: Runtime, outgoing: Outgoing): Promise<RequestRecord> {
  for (let raced = false; ; raced = true) {
    const earlier = await earlierAttempt(runtime, outgoing);
    // Callers that came together share one outcome, even a failure.
    if (earlier && (raced || !canResend(earlier.record))) return firstOutcome(runtime, earlier);
    const attempt = newAttempt(runtime, outgoing, earlier);
    await runtime.intake.reserve(JSON.stringify(outgoing.message).length);
    if (await begin(runtime, attempt, outgoing.message.parts, earlier)) {
      return new Dispatch(runtime, outgoing.agent, attempt, outgoing.message).run();
    }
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
  return start(runtime, await prepare(runtime, agent, content, validate(sendOptionsSchema, options)));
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
  return start(runtime, await prepare(runtime, agent, content, refinement));
}

/** Throws unless the question is open, and free of an answer that stands. */
function requireOpen(task: TaskHead, questionId: string | undefined, answered: boolean): string {
  if (isTerminal(task.state)) {
    throw new InboxError(
      'task_ended',
      `The task has ended as ${task.state} and takes no reply. To go on from it, use refine.`,
    );
  }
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
  const { force, inReplyTo = questionIn(question), ...options } = validate(replyOptionsSchema, given);

  for (let raced = false; ; raced = true) {
    const head = await requireTask(runtime, question);
    const { about, task, subject } = head;
    const contextId = sameContext(head, options.contextId);
    const outgoing = await prepare(runtime, about.agent, content, { ...options, contextId }, about.taskId);
    const questionId = inReplyTo ?? (showsOtherQuestion(question, task) ? undefined : task.questionId);

    const earlier = await earlierAttempt(runtime, outgoing);
    if (earlier && !canResend(earlier.record)) return firstOutcome(runtime, earlier);
    const answer = questionId === undefined ? undefined : await requests.answerTo(subject, questionId);
    const stands =
      answer !== undefined && !canResend(answer.record) && !(force && answer.record.status === 'unknown');
    if (answer?.content === outgoing.content && (stands || raced)) return firstOutcome(runtime, answer);

    // An agent that answered a reply with a bare message has left its question open.
    const id = requireOpen(task, questionId, stands && answer.record.message === undefined);
    const attempt = newAttempt(runtime, outgoing, earlier, { id, seq: task.statusSeq });
    await runtime.intake.reserve(JSON.stringify(outgoing.message).length);
    if (await begin(runtime, attempt, outgoing.message.parts, earlier, answer)) {
      return new Dispatch(runtime, outgoing.agent, attempt, outgoing.message).run();
    }
  }
}
