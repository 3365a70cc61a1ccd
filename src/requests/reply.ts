import { requireTask } from '../agents/task-refs.js';
import { decisionText } from '../protocol/decision.js';
import { isTerminal, isWaiting } from '../protocol/model.js';
import { shapeReply } from '../protocol/vendors/questions.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { isObject } from '../support/objects.js';
import { validate } from '../support/validate.js';
import type { InboxEvent } from '../tasks/events.js';
import { currentQuestion, type StatusMark, type TaskHead } from '../tasks/head.js';
import { isFinal } from '../tasks/phase.js';
import type { RequestRecord, TaskRecord, TaskRef } from '../tasks/records.js';
import { markOf, mayBeSame } from '../tasks/status-marks.js';
import { begin, earlierAttempt, isRival, prepare, sameContext, type Beginning } from './attempt.js';
import { requireRoomForLabels } from './labels.js';
import { firstOutcome } from './ledger.js';
import { decisionSchema, replyOptionsSchema, type ReplyContent, type ReplyOptions } from './options.js';
import { canResend } from './rules.js';

/** Throws if the question is closed, or already has an answer that did not fail. */
export function requireOpen(task: TaskHead, questionId: string | undefined, answered: boolean): string {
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

const isQuestion = (type?: string): boolean =>
  type === 'task.input-required' || type === 'task.auth-required';

/** The question that an event asked, or that a record shows as open. */
function questionIn(ref: TaskRef): string | undefined {
  if (!isObject(ref)) return undefined;
  const { type, id } = ref as Partial<InboxEvent>;
  return isQuestion(type) ? id : recordIn(ref).openQuestion;
}

/** While a reply is under way, the record has no `openQuestion`, but its status still identifies the question. */
function questionShownBy(ref: TaskRef): StatusMark | undefined {
  const { state, status } = recordIn(ref);
  return state !== undefined && status !== undefined && isWaiting(state)
    ? markOf({ state, status })
    : undefined;
}

/** A reply that names no question is safe only while there has been just one that its author can have seen. */
async function requireOnlyQuestion({ store }: Runtime, subject: string, task: TaskHead): Promise<void> {
  if (task.questionId === undefined || isFinal(task)) return;
  let questions = 0;
  for await (const { type } of store.subjects.everyStoredEvent(subject)) {
    if (isQuestion(type) && (questions += 1) > 1)
      throw new InboxError(
        'question_required',
        'The task has asked more than once. Name the question that you answer in inReplyTo (--in-reply-to); the task has its id as openQuestion.',
      );
  }
}

export async function reply(
  runtime: Runtime,
  question: TaskRef,
  answerGiven: ReplyContent,
  given: ReplyOptions = {},
): Promise<RequestRecord> {
  const { requests } = runtime.store;
  const { inReplyTo = questionIn(question), ...options } = validate(replyOptionsSchema, given);
  const content = isObject(answerGiven)
    ? decisionText(validate(decisionSchema, answerGiven).approve)
    : answerGiven;

  for (let lost: Beginning | undefined; ;) {
    const head = await requireTask(runtime, question);
    const { about, task, subject } = head;
    const contextId = sameContext(head, options.contextId);
    const prepared = await prepare(runtime, about.agent, content, { ...options, contextId }, about.taskId);
    const shown = questionShownBy(question);
    const questionId = inReplyTo ?? (shown && !mayBeSame(shown, markOf(task)) ? undefined : task.questionId);

    const earlier = await earlierAttempt(runtime, prepared);
    if (earlier && !canResend(earlier.record, options.force && !isRival(earlier, lost)))
      return firstOutcome(runtime, earlier);
    if (inReplyTo === undefined && !shown) await requireOnlyQuestion(runtime, subject, task);
    const answer = questionId === undefined ? undefined : await requests.answerTo(subject, questionId);
    const stands = answer !== undefined && !canResend(answer.record, options.force);
    if (answer?.content === prepared.print && (stands || isRival(answer, lost)))
      return firstOutcome(runtime, answer);

    // An agent that answered a reply with a bare message has left its question open.
    const id = requireOpen(task, questionId, stands && answer.record.message === undefined);
    const { maxTurns = Infinity } = prepared.agent;
    if ((task.turns ?? 0) >= maxTurns && task.replyId === undefined)
      throw new InboxError(
        'too_many_turns',
        `The task has had ${maxTurns} replies, which is its agent's maxTurns`,
      );

    requireRoomForLabels(about.labels, options.labels);
    prepared.terms.traceparent ??= about.traceparent;
    prepared.message.parts = shapeReply(task.status.message, prepared.message.parts);
    const beginning = {
      access: { headers: options.headers },
      earlier,
      question: { id, seq: task.statusSeq, earlierReply: answer },
    };
    const record = await begin(runtime, prepared, beginning);
    if (record) return record;
    lost = beginning;
  }
}
