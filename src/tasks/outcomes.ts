// What came of a send, in one shape, and the record of a group of sends.
import { z } from 'zod';
import { isTerminal, type Message } from '../protocol/model.js';
import { text, time, type Shape } from '../protocol/shape.js';
import { textOf } from '../protocol/text.js';
import type { ErrorCode } from '../support/errors.js';
import { compact } from '../support/objects.js';
import {
  recordLabels,
  resultFields,
  type RequestRecord,
  type TaskRecord,
  type TaskResult,
} from './records.js';
import { questionOf, resultOf } from './result.js';

const outcomeFields = {
  /** `completed` takes in a direct message. `failed` takes in a send that was refused, and a rejected or lost task. */
  state: z.enum(['completed', 'failed', 'canceled', 'question', 'open', 'unknown']),
  ...resultFields,
  /** Why it is `failed`, `canceled` or `unknown`, or what holds up an `open` one. */
  reason: text.optional(),
  /** The inbox's error code, if `reason` is not the task's own word. */
  code: (text as z.ZodType<ErrorCode>).optional(),
  question: text.optional(),
  /** The id of the question, for a reply's `inReplyTo`. */
  openQuestion: text.optional(),
  agent: text,
  messageId: text,
  taskId: text.optional(),
};

/** What has come of a send so far. `text`, `data` and `files` are as `resultOf` gives them, once it has ended. */
export type Outcome = Shape<typeof outcomeFields>;
export const outcomeSchema: z.ZodType<Outcome> = z.object(outcomeFields);

export const GROUP_STATES = ['open', 'completed', 'failed', 'overdue', 'canceled'] as const;
export type GroupState = (typeof GROUP_STATES)[number];

const groupFields = {
  id: text,
  state: z.enum(GROUP_STATES),
  members: z.record(text, outcomeSchema),
  until: z.enum(['all', 'any']),
  cancelRest: z.boolean(),
  data: z.unknown().optional(),
  labels: recordLabels,
  createdAt: time,
  deadlineAt: time.optional(),
  endedAt: time.optional(),
};

/** Some queued sends with one ending. */
export interface GroupRecord<Data = unknown> extends Shape<typeof groupFields> {
  data?: Data;
}
export const groupSchema: z.ZodType<GroupRecord> = z.object(groupFields);

/** What a `group.ended` event stores. The rest is read from the group when the event is. */
export interface GroupEnding {
  uid: string;
  state: GroupState;
}

type OutcomeFields = Partial<Outcome> & Pick<Outcome, 'state'>;

const because = ({ code, message }: { code?: ErrorCode; message?: string } = {}): Partial<Outcome> => ({
  code,
  reason: message,
});

export function newOutcome(
  { agent, messageId }: { agent: string; messageId: string },
  fields: OutcomeFields,
): Outcome {
  const { state, ...rest } = fields;
  return compact({ state, text: '', data: [], files: [], agent, messageId, ...rest });
}

const resultIn = (message: Message): TaskResult =>
  resultOf({ status: { message }, artifacts: [], history: [] });

/** Undefined if the request's task has the say. */
export function outcomeOfRequest(record: RequestRecord): OutcomeFields | undefined {
  const { status, taskId, error, message, inReplyTo } = record;
  if (status === 'failed')
    return { state: error?.code === 'request_canceled' ? 'canceled' : 'failed', ...because(error) };
  // A reply that is answered with a message leaves its question open.
  if (message && inReplyTo === undefined) return { state: 'completed', ...resultIn(message) };
  if (taskId !== undefined) return undefined;
  return { state: status === 'unknown' ? 'unknown' : 'open', ...because(error) };
}

function outcomeOfEnded(task: TaskRecord): OutcomeFields {
  const { state, missing, status } = task;
  if (!isTerminal(state))
    return { state: 'failed', code: 'task_lost', reason: 'The agent no longer knows this task' };
  if (state === 'completed' && missing)
    return {
      state: 'failed',
      code: 'result_incomplete',
      reason: `The result lacks content. ${missing.message}`,
    };
  const result = missing ? {} : resultOf(task);
  if (state === 'completed') return { state, ...result };
  const reason = textOf(status.message) || `The task has ended as ${state}`;
  return { state: state === 'canceled' ? state : 'failed', ...result, reason };
}

/** `reply` is the request that last tried to answer the question at which the task stands. */
export function outcomeOfTask(task: TaskRecord, reply: RequestRecord | undefined): OutcomeFields {
  const { endedAt, openQuestion, fetchError } = task;
  if (endedAt !== undefined) return outcomeOfEnded(task);
  if (reply?.status === 'unknown') return { state: 'unknown', ...because(reply.error) };
  // The record shows the question as open until a worker has applied the news of its reply.
  const isAnswered = reply !== undefined && reply.status !== 'failed' && !reply.message;
  if (openQuestion === undefined || isAnswered) return { state: 'open', ...because(fetchError) };
  return {
    state: 'question',
    question: questionOf(task),
    openQuestion,
    ...(reply?.message && resultIn(reply.message)),
  };
}
