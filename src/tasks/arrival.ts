import type { Metadata, Update } from '../protocol/model.js';
import type { ErrorCode } from '../support/errors.js';
import { escapeId, unescapeId, uniqueId } from '../support/ids.js';
import type { GroupEnding } from './outcomes.js';
import type { Copies } from './copies.js';
import type { Labels, PushSetup, RequestRecord, Source } from './records.js';

/** What a caller attaches to a task. */
export interface Terms {
  data?: unknown;
  labels?: Labels;
  deadlineMs?: number;
  inputDeadlineMs?: number;
  traceparent?: string;
  prompt?: string;
  /** The group's member that this is the work of, as `memberRef` gives it. */
  member?: string;
}

/** A merge patch to a task's terms. */
export interface TermsChanges {
  data?: unknown;
  labels?: Record<string, string | null> | null;
  deadlineMs?: number | null;
  inputDeadlineMs?: number | null;
}

export interface MessageExtras {
  metadata?: Metadata;
  extensions?: string[];
  acceptedOutputModes?: string[];
  requestMetadata?: Metadata;
}

/** How a task is to be followed. */
export interface Following {
  push: PushSetup;
  /** No push of its agent is known to have reached our address. */
  unproven?: boolean;
  /** A stream shall supply its chunks, unless a push comes first. */
  stream?: boolean;
  /** The `PUBLIC_URL` of the webhook that its agent was offered. */
  offeredUrl?: string;
}

/** Content of a task that the inbox has refused for its size. */
export interface Gap {
  code: ErrorCode;
  message: string;
  /** For content that came by itself, such as a push: it was at least this large. */
  minBytes?: number;
}

/** A request as it is stored. `requests/rules.ts` says how it changes. */
export interface StoredRequest {
  record: RequestRecord;
  terms: Terms;
  /** The fingerprint of what was sent, to tell a repeat from another message under the same id. */
  content: string;
  /** For a refinement: the labels that its caller gave, without the inherited ones. */
  ownLabels?: Labels;
  /** The RPC ids of all attempts. */
  rpcIds: string[];
  webhookId?: string;
  /** The task's events up to this one came before the request. */
  afterSeq: number;
  /** Set while it is pending or unrecorded, or its failure has no event yet: when a worker takes over from the sender. */
  dueAt?: number;
  /** Set for a queued send: what goes to the agent beside the parts and the record's ids. */
  queued?: MessageExtras & { firstTriedAt?: number };
  /** The same for a direct send or a reply, so that it can be sent again. */
  extras?: MessageExtras;
  /** Its task has yet to be canceled. */
  mustCancel?: boolean;
  /** How often a queued send has met a conflict at the agent. */
  conflicts?: number;
  /** When the agent last refused a queued send that was kept, since it may be refusing all. */
  refusedAt?: number;
  /** It has been answered with a task that has no record yet. */
  unrecorded?: boolean;
}

export interface FetchFailure {
  code: ErrorCode;
  reason: string;
  notFound: boolean;
  /** Trying again cannot help until the agent or its settings change. */
  lasting?: boolean;
}

/** What the record showed when a call to the agent began. The rules judge the answer against it. */
export interface CallStart {
  /** The task's last event. */
  sinceSeq?: number;
  /** The reply that the agent had accepted. */
  afterReplyId?: string;
  /** The time of the task's `missing`. */
  afterGapAt?: string;
  /** Set if the task's end was waiting for this fetch: how long the fetch took. */
  confirmingMs?: number;
}

export type Announcement = { labels?: Labels } & (
  | { type: 'group.ended'; group: GroupEnding }
  | { type: 'webhook.overdue'; webhook: { id: string; name?: string }; data?: unknown }
);

/** The inbox's own news. It takes the same queue as an agent's, so that a task has one writer. */
export type Notice = { taskId?: string; contextId?: string } & (
  | { kind: 'tick' }
  | { kind: 'missed' }
  | { kind: 'agent-changed' }
  | ({ kind: 'watch'; terms: Terms; continues?: { taskId: string; turns?: number } } & Following)
  | { kind: 'continued'; continuedAs: string }
  | { kind: 'cancel-asked'; at: string; error?: string }
  | { kind: 'change'; changes: TermsChanges; hasNewHeaders: boolean }
  /** `lasting`: no further stream will be opened. */
  | { kind: 'stream-down'; reason: string; lasting: boolean }
  | ({ kind: 'fetch-failed' } & FetchFailure)
  | { kind: 'request'; request: RequestRecord; terms: Terms }
  /** An event that is about no task, and is the only one of its subject. */
  | { kind: 'announcement'; subject: string; event: Announcement; agents?: string[] }
);

/** One item of a queued job. */
export interface Arrival extends CallStart {
  /** The receipt id. A second run of the same arrival changes nothing. */
  id: string;
  agent: string;
  source: Source;
  receivedAt: number;
  update: Update | Notice;
  webhookId?: string;
  /** What its webhook attaches to its tasks. */
  terms?: Terms;
  /** The span in which a push was received. */
  traceparent?: string;
  /** The request that began the task, if the inbox sent it. */
  messageId?: string;
  /** For news that begins a task or has none: the attempt that brought it. Erasing that request erases this too. */
  rpcId?: string;
  /** The sender's own id for this push. */
  pushId?: string;
  /** Why this must not touch the task that it names. */
  quarantine?: string;
  /** For the response that begins a task. */
  following?: Following;
  /** For a stream's chunk: the `lengthOf` all that its artifact held before it. Absent if the stream cannot tell. */
  offset?: number;
  /** For a response: the reply that it answers. */
  replyId?: string;
  /** For a response: it is the first event of a stream, which its sender goes on reading. */
  opensStream?: boolean;
  /** For a fetch: a caller has asked for it, so it overrides what is stored. */
  isSync?: boolean;
  /** The agent's card is one that Google ADK makes. */
  isFromAdk?: boolean;
  gap?: Gap;
  /** The outcome of a run of copying the task's links. `causeId` is what the task's `copying` had when the run began. */
  copied?: { causeId: string; copies: Copies; failure?: Gap; hasNewLinks?: boolean };
  /** A caller is waiting to see this applied. */
  awaited?: boolean;
}

export function newArrival(agent: string, source: Source, update: Update | Notice): Arrival {
  return { id: uniqueId(), agent, source, receivedAt: Date.now(), update };
}

/**
 * A subject is what events are ordered by: a task, or, for news without one,
 * a context, a single message, a request, a webhook or a group.
 */
export function taskSubject(agent: string, taskId: string): string {
  return `${agent}:${escapeId(taskId)}`;
}

export function contextSubject(agent: string, contextId: string): string {
  return `${agent}:${escapeId(contextId)}:context`;
}

export function requestSubject(agent: string, messageId: string): string {
  return `${agent}:${escapeId(messageId)}:request`;
}

export function webhookSubject(agent: string, id: string): string {
  return `${agent}:${escapeId(id)}:webhook`;
}

export function subjectOf({ agent, update, id }: Arrival): string {
  if (update.taskId !== undefined) return taskSubject(agent, update.taskId);
  if (update.kind === 'request') return requestSubject(agent, update.request.messageId);
  if (update.kind === 'announcement') return update.subject;
  if (update.contextId !== undefined) return contextSubject(agent, update.contextId);
  return `${agent}:${escapeId((update.kind === 'message' && update.message.messageId) || id)}:message`;
}

export function agentOf(subject: string): string {
  return subject.slice(0, subject.indexOf(':'));
}

/** The task that a task's subject stands for. */
export function taskOf(subject: string): { agent: string; taskId: string } {
  const [agent = '', taskId = ''] = subject.split(':');
  return { agent, taskId: unescapeId(taskId) };
}

export function taskNotice(subject: string, kind: 'tick' | 'missed' | 'agent-changed'): Arrival {
  const { agent, taskId } = taskOf(subject);
  return newArrival(agent, 'inbox', { kind, taskId });
}
