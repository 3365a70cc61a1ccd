export const TASK_STATES = [
  'unknown',
  'submitted',
  'working',
  'input-required',
  'auth-required',
  'completed',
  'failed',
  'canceled',
  'rejected',
] as const;

export type TaskState = (typeof TASK_STATES)[number];
export type TerminalState = 'completed' | 'failed' | 'canceled' | 'rejected';
export type WaitingState = 'input-required' | 'auth-required';

export function isTerminal(state: TaskState): state is TerminalState {
  return state === 'completed' || state === 'failed' || state === 'canceled' || state === 'rejected';
}

export function isWaiting(state: TaskState): state is WaitingState {
  return state === 'input-required' || state === 'auth-required';
}

export type Metadata = Record<string, unknown>;

/** A piece of content in the JSON form of A2A 1.0. It has exactly one of `text`, `raw`, `url` and `data`. */
export interface Part {
  text?: string;
  /** A file's bytes in base64. */
  raw?: string;
  /** Where a file is. The inbox never fetches it. */
  url?: string;
  /** Any JSON value, null included. */
  data?: unknown;
  filename?: string;
  mediaType?: string;
  metadata?: Metadata;
}

export interface Message {
  /** Agents on A2A 0.1 send none. */
  messageId?: string;
  role: 'user' | 'agent';
  parts: Part[];
  taskId?: string;
  contextId?: string;
  referenceTaskIds?: string[];
  extensions?: string[];
  metadata?: Metadata;
}

export interface Artifact {
  artifactId: string;
  name?: string;
  description?: string;
  parts: Part[];
  extensions?: string[];
  metadata?: Metadata;
}

export interface TaskStatus {
  message?: Message;
  /** By the agent's clock, in UTC, with the precision that the agent sent. */
  timestamp?: string;
}

interface AboutTask {
  taskId: string;
  contextId?: string;
}

export interface SnapshotUpdate extends AboutTask {
  kind: 'snapshot';
  state: TaskState;
  status: TaskStatus;
  artifacts: Artifact[];
  history: Message[];
  metadata?: Metadata;
}

export interface StatusUpdate extends AboutTask {
  kind: 'status';
  state: TaskState;
  status: TaskStatus;
  metadata?: Metadata;
}

export interface ArtifactUpdate extends AboutTask {
  kind: 'artifact';
  artifact: Artifact;
  append: boolean;
  lastChunk: boolean;
  metadata?: Metadata;
}

export interface MessageUpdate extends Partial<AboutTask> {
  kind: 'message';
  message: Message;
}

/** What an agent said, whichever dialect it spoke. */
export type Update = SnapshotUpdate | StatusUpdate | ArtifactUpdate | MessageUpdate;
