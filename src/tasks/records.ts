import { z } from 'zod';
import { TASK_STATES } from '../protocol/model.js';
import {
  artifactSchema,
  messageSchema,
  metadataSchema,
  partSchema,
  statusSchema,
} from '../protocol/schemas.js';
import { count, text, time, type Shape } from '../protocol/shape.js';
import type { ErrorCode } from '../support/errors.js';
import { VERDICTS, type Verdict } from './verdicts.js';

export { VERDICTS, type Verdict };

/** Names a task. A task record, a task's event and an answered request all fit. */
export interface TaskRef {
  agent: string;
  taskId?: string;
}

export type Labels = Record<string, string>;
export const recordLabels: z.ZodType<Labels> = z.record(text, text);

const errorCode = text as z.ZodType<ErrorCode>;

const pushSetupFields = {
  /**
   * `inline`: the webhook went with the message. `registered`: in a call of its own.
   * `streaming`: a stream supplies the task's chunks. `polling`: only polls do.
   */
  mode: z.enum(['inline', 'registered', 'streaming', 'polling']),
  /** Why pushes alone are not relied on. */
  reason: text.optional(),
};

/** How the inbox hears of a task's progress. */
export type PushSetup = Shape<typeof pushSetupFields>;
const pushSetup: z.ZodType<PushSetup> = z.object(pushSetupFields);

const fetchErrorFields = {
  code: errorCode,
  message: text,
  at: time,
};

/** Why the last attempt to fetch a task from its agent gave no result. */
export type FetchError = Shape<typeof fetchErrorFields>;
const fetchError: z.ZodType<FetchError> = z.object(fetchErrorFields);

const taskFields = {
  agent: text,
  taskId: text,
  contextId: text.optional(),
  state: z.enum(TASK_STATES),
  status: statusSchema,
  artifacts: z.array(artifactSchema),
  /** For a task of Google ADK: the ids of the artifacts that are only drafts of a later one. */
  drafts: z.array(text).optional(),
  /** The fullest that the agent has reported. */
  history: z.array(messageSchema),
  metadata: metadataSchema,
  /** The first 200 characters of what was asked, if the inbox sent it or the agent has reported it. */
  prompt: text.optional(),
  /** The last time that the inbox asked the agent to cancel it, and why that failed if it did. */
  cancelRequest: z.object({ at: time, error: text.optional() }).optional(),
  data: z.unknown().optional(),
  labels: recordLabels,
  /** The tasks that this one refines. */
  referenceTaskIds: z.array(text).optional(),
  /** The task under whose id the agent went on after a reply. This one has then ended. */
  continuedAs: text.optional(),
  /** The id of the event that asked the question that is open now. */
  openQuestion: text.optional(),
  /** Since when that question waits. */
  waitingSince: time.optional(),
  /** Present once the inbox has sent or watched the task. */
  push: pushSetup.optional(),
  /** True once the record equals the agent's own `GetTask` after the end. */
  confirmed: z.boolean(),
  /** Present until a fetch succeeds. */
  fetchError: fetchError.optional(),
  /** Content was refused for its size, or a link could not be copied. `resultOf` throws while this is present. */
  missing: fetchError.optional(),
  /** Only in a list: why this task's history and parts are left out of it. */
  contentError: z.object({ code: errorCode, message: text }).optional(),
  createdAt: time,
  updatedAt: time,
  /** Present once the task is over: its terminal event, `task.continued` or `task.lost` has been emitted. */
  endedAt: time.optional(),
  overdueAt: time.optional(),
  lostAt: time.optional(),
};

export interface TaskRecord<Data = unknown> extends Shape<typeof taskFields> {
  /** Your own value from `send`. It never goes to the agent. */
  data?: Data;
}
export const taskSchema: z.ZodType<TaskRecord> = z.object(taskFields);

export const resultFields = {
  /** Each artifact's text, with a line break between artifacts. */
  text: text,
  /** The values of the data parts. */
  data: z.array(z.unknown()),
  /** One part for each file, with `raw`, `url` or `stored`. Its chunks are joined. */
  files: z.array(partSchema),
};

export type TaskResult = Shape<typeof resultFields>;
export const resultSchema: z.ZodType<TaskResult> = z.object(resultFields);

export const REQUEST_STATUSES = ['queued', 'pending', 'answered', 'failed', 'unknown'] as const;

const requestFields = {
  agent: text,
  /** The JSON-RPC id of the latest attempt. */
  rpcId: text,
  messageId: text,
  /** `failed`: the message never left, or the agent said no or gave unusable ids. `unknown`: the agent may be working on it. */
  status: z.enum(REQUEST_STATUSES),
  taskId: text.optional(),
  contextId: text.optional(),
  /** The id of the question event that a reply answers. */
  inReplyTo: text.optional(),
  referenceTaskIds: z.array(text).optional(),
  /** The agent's direct answer, when it made no task. */
  message: messageSchema.optional(),
  /** The group that it is a member of. */
  groupId: text.optional(),
  /** When you asked to cancel it. */
  cancelRequestedAt: time.optional(),
  /** `rpcCode` is the agent's JSON-RPC error code, and `retryAfterMs` how long it asked us to wait. */
  error: z
    .object({ code: errorCode, message: text, rpcCode: count.optional(), retryAfterMs: count.optional() })
    .optional(),
  createdAt: time,
  updatedAt: time,
};

/** One message that the inbox sent to an agent, and what came of it. */
export type RequestRecord = Shape<typeof requestFields>;
export const requestSchema: z.ZodType<RequestRecord> = z.object(requestFields);
export const requestDetailsSchema = z.object({
  ...requestFields,
  parts: z.array(partSchema).optional(),
  task: taskSchema.optional(),
});

const sentFields = { parts: z.array(partSchema) };

/** A request with the content that it carried. */
export interface SentRequest extends RequestRecord, Shape<typeof sentFields> {}
export const sentRequestSchema: z.ZodType<SentRequest> = z.object({ ...requestFields, ...sentFields });

const summaryFields = {
  /** The first 200 characters of its text. */
  prompt: text.optional(),
  labels: recordLabels,
};

/** A request with enough to know it by in a list. */
export interface RequestSummary extends RequestRecord, Shape<typeof summaryFields> {}
export const requestSummarySchema: z.ZodType<RequestSummary> = z.object({
  ...requestFields,
  ...summaryFields,
});

const contextFields = {
  agent: text,
  contextId: text,
  tasks: z.array(taskSchema),
  /** Messages that belong to no task, oldest first. */
  messages: z.array(messageSchema),
  /** Artifacts of one name are versions of one thing, oldest first. One with no name stands alone, under its id. */
  artifacts: z.array(
    z.object({ name: text, versions: z.array(z.object({ taskId: text, artifactId: text })) }),
  ),
};

export interface ContextRecord<Data = unknown> extends Shape<typeof contextFields> {
  /** Oldest first. */
  tasks: TaskRecord<Data>[];
}
export const contextSchema: z.ZodType<ContextRecord> = z.object(contextFields);

export const SOURCES = ['push', 'response', 'poll', 'stream', 'inbox'] as const;
export type Source = (typeof SOURCES)[number];

export const countsByVerdict = z.record(z.enum(VERDICTS), count);

const agentStatsFields = {
  lastPushAt: time.optional(),
  pushes: countsByVerdict,
  /** How the ends of tasks were learnt. Many by `poll` mean that the agent's pushes do not arrive. */
  endings: z.object({ push: count, response: count, poll: count, stream: count }),
};

export type AgentStats = Shape<typeof agentStatsFields>;
export const agentStatsSchema: z.ZodType<AgentStats> = z.object(agentStatsFields);

const notificationFields = {
  /** The `receiptId` that the sender was given. */
  id: text,
  at: time,
  source: z.enum(SOURCES),
  verdict: z.enum(VERDICTS),
  reason: text.optional(),
  /** For a rejected push: the error that its sender was given. */
  code: errorCode.optional(),
  /** Absent when the webhook is unknown. */
  agent: text.optional(),
  taskId: text.optional(),
  webhookId: text.optional(),
  kind: z.enum(['snapshot', 'status', 'artifact', 'message']).optional(),
  state: z.enum(TASK_STATES).optional(),
  /** What a quarantined push said. Only in a task's own log, so that erasing the task erases it. */
  update: z.unknown().optional(),
};

/** What became of one push. In a task's own log, polls and responses have entries too. */
export type NotificationRecord = Shape<typeof notificationFields>;
export const notificationSchema: z.ZodType<NotificationRecord> = z.object(notificationFields);
