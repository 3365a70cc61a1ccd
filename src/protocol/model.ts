import type { Artifact, Message, Metadata, Part, TaskStatus } from './schemas.js';

// The console imports this file, so zod must stay out of it.
export type { Artifact, Message, Metadata, Part, TaskStatus };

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

/** `unknown` for an update that reports no state. */
export const stateOf = (update: Update): TaskState => ('state' in update ? update.state : 'unknown');

/** Whether the agent does no more by itself in this state: the task has ended, or asks a question. */
export const isStop = (state: TaskState): boolean => isTerminal(state) || isWaiting(state);
