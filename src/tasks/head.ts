import {
  isWaiting,
  type Artifact,
  type Message,
  type Metadata,
  type TaskState,
  type TaskStatus,
} from '../protocol/model.js';
import type { CallStart } from './arrival.js';
import type { Copies, Copying } from './copies.js';
import type { EventType } from './events.js';
import type { GroupEnding } from './outcomes.js';
import { overSince, phaseOf } from './phase.js';
import type { FetchError, Labels, PushSetup, RequestRecord, Source, TaskRecord } from './records.js';

/** What all of a subject's events share. Stored once, and joined to each on reading. */
export interface About {
  /** The stem of the subject's event ids. */
  uid: string;
  agent: string;
  taskId?: string;
  /** For a group: the agents of all its members. A subscriber's filter may name any of them. */
  agents?: string[];
  contextId?: string;
  data?: unknown;
  labels: Labels;
  /** The trace that the subject began in. */
  traceparent?: string;
}

export interface ArtifactHead {
  info: Omit<Artifact, 'parts'>;
  /** Sorts the task's artifacts. */
  order: number;
  /** The event that last changed it. */
  seq: number;
  /** The events from this one to `seq` hold its parts. */
  fromSeq: number;
  /** The size of the deltas that have replaced it since `fromSeq`. */
  deltaBytes?: number;
  /** What last set its parts, chunks aside. `nothing`: chunks came without their start. */
  basis: 'nothing' | 'update' | 'snapshot' | 'fetch';
  /** The `lengthOf` its parts. While that is unknown, a stream's chunk has the task fetched. */
  length?: number;
  /** How many parts came before the first appended chunk. A chunk never counts as a repeat of those. */
  startLength: number;
  /** Its last chunk or the task's end has arrived, so a chunk that we already hold is a repeat. */
  sealed: boolean;
  /** How many parts have come since it was sealed. Absent while it has no sealed chunks that lack a dedupe key. */
  sinceSeal?: number;
  /** `artifact.completed` has been emitted for the present content. */
  complete: boolean;
  /** Whether Google ADK's last update of it marked it as a piece of a draft. GetTask does not say. */
  partial?: boolean;
}

/**
 * Fetches that hold up a terminal event come first. Tasks that wait for a person seldom change unheard, so they come
 * after the working ones. Fetches that are unlikely to work come last.
 */
export const FETCH_TIERS = ['confirm', 'routine', 'waiting', 'rare'] as const;
export type FetchTier = (typeof FETCH_TIERS)[number];

export interface Polling {
  /** When to ask the agent next; absent for never. */
  at?: number;
  /** Fetches in a row that brought nothing new. */
  fruitless: number;
  notFound: number;
  /** The record is known to lack something, so later pushes must not postpone the fetch. */
  urgent?: boolean;
  /** This turn has had the one early poll of a task that relies on pushes. */
  hadEarlyPoll?: boolean;
  /** The agent will never confirm this end. */
  givenUp?: boolean;
  /** No fetch can work as things stand. */
  blocked?: boolean;
  /** Absent for `routine`. */
  tier?: FetchTier;
}

/** Enough of a status to know it again in a poorer or richer form. */
export interface StatusMark {
  state: TaskState;
  time?: string;
  messageId?: string;
  /** The fingerprint of its message's parts. */
  said?: string;
}

export interface TaskHead {
  state: TaskState;
  status: TaskStatus;
  /** The dedupe keys of the current status. */
  statusKeys: string[];
  /** The event of the current status. */
  statusSeq: number;
  /** The id of the last event that asked a question. */
  questionId?: string;
  /** The last waiting or terminal event. */
  stopSeq?: number;
  /** The latest status timestamp applied, in comparable form. */
  newest?: string;
  /** When the status with that timestamp was received. */
  newestAt?: number;
  /** The last few stamped questions that the inbox has answered. */
  answeredQuestions?: StatusMark[];
  /** How many artifacts it has ever had, and how many of the present ones are not complete. */
  artifactCount?: number;
  incomplete?: number;
  historyLength: number;
  prompt?: string;
  cancelRequest?: TaskRecord['cancelRequest'];
  metadata?: Metadata;
  confirmed: boolean;
  fetchError?: FetchError;
  missing?: FetchError & { minBytes: number };
  /** Its agent's card or one of its updates bore the marks of Google ADK. */
  isFromAdk?: boolean;
  /** The terminal event, while it waits for confirmation or, once it has `copyUntil`, for copies of linked files. */
  heldEnd?: { until: number; source: Source; at: number; metadata?: Metadata; copyUntil?: number };
  copies?: Copies;
  copying?: Copying;
  /** The request that began the task. */
  messageId?: string;
  /** The group's member that it is the work of. */
  member?: string;
  /** The request that answers the current question. */
  replyId?: string;
  /** Equal to `replyId` once the agent has responded to that reply. */
  acceptedReplyId?: string;
  referenceTaskIds?: string[];
  push?: PushSetup;
  /** The `PUBLIC_URL` of the webhook that its agent was offered. */
  offeredUrl?: string;
  /** A push has reached it. */
  pushed?: boolean;
  /** The webhook whose chunks count. */
  chunksFrom?: string;
  /** It has got what a webhook attaches to its tasks. */
  hasWebhookTerms?: boolean;
  /** Its agent's pushes were not known to arrive when it began. */
  unproven?: boolean;
  /** `wanted` until a stream is open, and again while it is broken. */
  stream?: 'wanted' | 'open';
  /** A stream has supplied its chunks, so pushed ones no longer count. */
  streamed?: boolean;
  /** A reply's call or a send's stream is still open, and will tell of the next question or the end. */
  hasOpenCall?: boolean;
  /** Since when a worker should hold its stream. */
  streamAt?: number;
  /** The replies so far, those to the tasks that it continues included. */
  turns?: number;
  continuedAs?: string;
  polling: Polling;
  /** When the task last changed hands between the agent and the caller. */
  turnAt: number;
  deadlineMs?: number;
  inputDeadlineMs?: number;
  /** When a deadline, or a wait for confirmation or for late parts, runs out. */
  timerAt?: number;
  /** When it took a terminal state, was lost or was continued. To ask whether it is over, use `phase.ts`. */
  endedAt?: number;
  overdueAt?: number;
  lostAt?: number;
}

/** A subject's state without its artifacts, history and events, so that a chunk costs the same at any size. */
export interface Head {
  about: About;
  /** The last event. */
  seq: number;
  createdAt: number;
  updatedAt: number;
  /** The labels of the events that carry their own, as `key:value`. */
  eventLabels?: string[];
  /** Absent until an agent has reported a status or an artifact. */
  task?: TaskHead;
}

export interface EventFields {
  status?: TaskStatus;
  metadata?: Metadata;
  artifact?: Artifact;
  append?: boolean;
  /** The earlier events that hold its parts, or their beginning. With no `toSeq`, all up to this one. */
  partsIn?: [fromSeq: number, toSeq?: number];
  /** A replacement begins with this many parts of the version before, and then with the text of the others, less its end. */
  keeps?: [parts: number, charactersLess?: number];
  message?: Message;
  request?: RequestRecord;
  waitingOn?: 'agent' | 'input';
  group?: GroupEnding;
  webhook?: { id: string; name?: string };
  /** Set only on a subject without a task, whose events may each come from a different request. */
  data?: unknown;
  labels?: Labels;
}

export interface StoredEvent extends EventFields {
  /** Always the first field: Lua reads it without parsing the rest. */
  type: EventType;
  /** Second, if it is there: the subscribers whose lanes pass over it, with spaces between. The commit writes this. */
  skip?: string;
  seq: number;
  source: Source;
  at: number;
  /** The end of its id. A terminal event never has one. */
  tag?: string;
  /** Absent if it is the subject's own. */
  traceparent?: string;
  /** What it held has been erased. */
  erased?: true;
}

/** After a restore or a failover, a seq can be given out again. The type and the tag keep the ids apart. */
export function eventId(
  { uid }: Pick<About, 'uid'>,
  { seq, type, tag }: Pick<StoredEvent, 'seq' | 'type' | 'tag'>,
): string {
  return `${uid}_${seq}_${type.replace('.', '-')}${tag ? `_${tag}` : ''}`;
}

/** What to note before a fetch, so that the rules can judge its answer. */
export function fetchStart(head: Head | undefined): CallStart {
  return {
    sinceSeq: head?.seq ?? 0,
    afterReplyId: head?.task?.acceptedReplyId,
    afterGapAt: head?.task?.missing?.at,
  };
}

/** The question that the task stands at, answered or not, as its event's id. A lost task's can still be answered. */
export function currentQuestion(task: TaskHead): string | undefined {
  const canBeAnswered = phaseOf(task) === 'open' || task.lostAt !== undefined;
  return isWaiting(task.state) && canBeAnswered ? task.questionId : undefined;
}

/** The current question, while no reply to it is under way. */
export function openQuestion({ task }: Head): string | undefined {
  return task && task.replyId === undefined ? currentQuestion(task) : undefined;
}

/** Since when its open question waits. A lost task's question is left out, since its agent may never take an answer. */
export function waitingSince(head: Head): number | undefined {
  return openQuestion(head) !== undefined && head.task?.lostAt === undefined ? head.task?.turnAt : undefined;
}

/** When retention starts to count; undefined while the subject must stay. An end that is never confirmed expires too. */
export function retainedFrom({ task, createdAt }: Head): number | undefined {
  // Without a task, each event expires by its own age. Retention moves this time on as it removes them.
  return task ? overSince(task) : createdAt;
}

/** When the wait for packing starts to count; undefined until the task is settled. */
export function restingFrom({ task, updatedAt }: Head): number | undefined {
  return task && phaseOf(task) === 'settled' ? updatedAt : undefined;
}

export function inOrder(artifacts: Iterable<ArtifactHead>): ArtifactHead[] {
  return [...artifacts].sort((a, b) => a.order - b.order);
}

/** Adds to a subject's `eventLabels`. */
export function withLabels(pairs: string[] = [], labels: Labels): string[] {
  return [...new Set([...pairs, ...Object.entries(labels).map(([key, value]) => `${key}:${value}`)])];
}

export function splitLabel(pair: string): [key: string, value: string] {
  return [pair.slice(0, pair.indexOf(':')), pair.slice(pair.indexOf(':') + 1)];
}

/** Whether `labels` has all of some labels that `splitLabel` has read. */
export function hasAllLabels(
  labels: Labels | undefined,
  wanted: (readonly [key: string, value: string])[],
): boolean {
  return wanted.every(([key, value]) => labels?.[key] === value);
}
