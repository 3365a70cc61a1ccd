import type { ErrorCode } from '../support/errors.js';
import type { Artifact, Message, Metadata, Part, TaskState, TaskStatus } from '../protocol/model.js';

/** Names a task. A task record, a task's event and an answered request all fit. */
export interface TaskRef {
  agent: string;
  taskId?: string;
}

export type Labels = Record<string, string>;

/** How the inbox hears of a task's progress. */
export interface PushSetup {
  /**
   * `inline`: the webhook went with the message. `registered`: in a call of its own.
   * `streaming`: a stream supplies the task's chunks. `polling`: only polls do.
   */
  mode: 'inline' | 'registered' | 'streaming' | 'polling';
  /** Why pushes alone are not relied on. */
  reason?: string;
}

/** Why the last attempt to fetch a task from its agent gave no result. */
export interface FetchError {
  code: ErrorCode;
  message: string;
  at: string;
}

export interface TaskRecord<Data = unknown> {
  agent: string;
  taskId: string;
  contextId?: string;
  state: TaskState;
  status: TaskStatus;
  artifacts: Artifact[];
  /** For a task of Google ADK: the ids of the artifacts that are only drafts of a later one. */
  drafts?: string[];
  /** The fullest that the agent has reported. */
  history: Message[];
  metadata: Metadata;
  /** The first 200 characters of what was asked, if the inbox sent it or the agent has reported it. */
  prompt?: string;
  /** The last time that the inbox asked the agent to cancel it, and why that failed if it did. */
  cancelRequest?: { at: string; error?: string };
  /** Your own value from `send`. It never goes to the agent. */
  data?: Data;
  labels: Labels;
  /** The tasks that this one refines. */
  referenceTaskIds?: string[];
  /** The task under whose id the agent went on after a reply. This one has then ended. */
  continuedAs?: string;
  /** The id of the event that asked the question that is open now. */
  openQuestion?: string;
  /** Present once the inbox has sent or watched the task. */
  push?: PushSetup;
  /** True once the record equals the agent's own `GetTask` after the end. */
  confirmed: boolean;
  /** Present until a fetch succeeds. */
  fetchError?: FetchError;
  /** Content was refused for its size, and no fetch has brought it. `resultOf` throws while this is present. */
  missing?: FetchError;
  /** Only in a list: why this task's history and parts are left out of it. */
  contentError?: { code: ErrorCode; message: string };
  createdAt: string;
  updatedAt: string;
  /** Present once the task is over: its terminal event, `task.continued` or `task.lost` has been emitted. */
  endedAt?: string;
  overdueAt?: string;
  lostAt?: string;
}

export const REQUEST_STATUSES = ['queued', 'pending', 'answered', 'failed', 'unknown'] as const;

/** One message that the inbox sent to an agent, and what came of it. */
export interface RequestRecord {
  agent: string;
  /** The JSON-RPC id of the latest attempt. */
  rpcId: string;
  messageId: string;
  /** `failed`: the message never left, or the agent said no or gave unusable ids. `unknown`: the agent may be working on it. */
  status: (typeof REQUEST_STATUSES)[number];
  taskId?: string;
  contextId?: string;
  /** The id of the question event that a reply answers. */
  inReplyTo?: string;
  referenceTaskIds?: string[];
  /** The agent's direct answer, when it made no task. */
  message?: Message;
  /** `rpcCode` is the agent's JSON-RPC error code, and `retryAfterMs` how long it asked us to wait. */
  error?: { code: ErrorCode; message: string; rpcCode?: number; retryAfterMs?: number };
  createdAt: string;
  updatedAt: string;
}

/** A request with the content that it carried. */
export interface SentRequest extends RequestRecord {
  parts: Part[];
}

export interface ContextRecord<Data = unknown> {
  agent: string;
  contextId: string;
  /** Oldest first. */
  tasks: TaskRecord<Data>[];
  /** Messages that belong to no task, oldest first. */
  messages: Message[];
  /** Artifacts of one name are versions of one thing, oldest first. One with no name stands alone, under its id. */
  artifacts: { name: string; versions: { taskId: string; artifactId: string }[] }[];
}

export const SOURCES = ['push', 'response', 'poll', 'stream', 'inbox'] as const;
export type Source = (typeof SOURCES)[number];

export const VERDICTS = ['applied', 'duplicate', 'stale', 'quarantined', 'rejected', 'error'] as const;
export type Verdict = (typeof VERDICTS)[number];

/** What became of one push. In a task's own log, polls and responses have entries too. */
export interface NotificationRecord {
  /** The `receiptId` that the sender was given. */
  id: string;
  at: string;
  source: Source;
  verdict: Verdict;
  reason?: string;
  /** Absent when the webhook is unknown. */
  agent?: string;
  taskId?: string;
  webhookId?: string;
  kind?: 'snapshot' | 'status' | 'artifact' | 'message';
  state?: TaskState;
  /** What a quarantined push said. Only in a task's own log, so that erasing the task erases it. */
  update?: unknown;
}
