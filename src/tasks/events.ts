import type { Artifact, Message, Metadata, TaskStatus } from '../protocol/model.js';
import type { Labels, RequestRecord, Source, TaskRecord } from './records.js';

interface EventBase<Type, Data> {
  /** Never changes, through retries and replays: use it as an idempotency key. */
  id: string;
  type: Type;
  /** Counts from 1 for each task. */
  seq: number;
  agent: string;
  taskId?: string;
  contextId?: string;
  source: Source;
  /** When the inbox received the news. */
  at: string;
  data?: Data;
  labels: Labels;
}

interface StatusFields {
  taskId: string;
  /** As of this event. */
  status: TaskStatus;
  /** What the agent attached to the status update, such as a percentage. */
  metadata?: Metadata;
}

interface TaskFields<Data> {
  taskId: string;
  /** As of delivery, which may be later than this event. */
  task: TaskRecord<Data>;
}

interface FieldsByType<Data> {
  'task.submitted': StatusFields;
  'task.working': StatusFields;
  'task.input-required': StatusFields & TaskFields<Data>;
  'task.auth-required': StatusFields & TaskFields<Data>;
  'task.completed': StatusFields & TaskFields<Data>;
  'task.failed': StatusFields & TaskFields<Data>;
  'task.canceled': StatusFields & TaskFields<Data>;
  'task.rejected': StatusFields & TaskFields<Data>;
  'task.confirmed': TaskFields<Data>;
  'task.overdue': TaskFields<Data> & { waitingOn: 'agent' | 'input' };
  'task.lost': TaskFields<Data>;
  /** The task is open, and cannot be fetched as things stand. `task.fetchError` says why. */
  'task.blocked': TaskFields<Data>;
  /** The agent answered a reply under a new task id, `task.continuedAs`. This task gets no further events. */
  'task.continued': TaskFields<Data>;
  /** With `append`, the artifact holds only the new parts; without, it is the replacement. */
  'artifact.updated': { taskId: string; artifact: Artifact; append: boolean; metadata?: Metadata };
  'artifact.completed': { taskId: string; artifact: Artifact; metadata?: Metadata };
  'message.received': { message: Message };
  'request.failed': { request: RequestRecord };
  'request.unknown': { request: RequestRecord };
}

export type EventType = keyof FieldsByType<unknown>;

/** An event type, a group such as `task.*`, or `*` for all. */
export type EventPattern = EventType | 'task.*' | 'artifact.*' | 'message.*' | 'request.*' | '*';

type TypesIn<Pattern> = Pattern extends `${infer Start}*`
  ? Extract<EventType, `${Start}${string}`>
  : Pattern & EventType;

/** The events that a pattern matches; by default, any event. Later versions may add types. */
export type InboxEvent<Pattern extends EventPattern = '*', Data = unknown> = {
  [Type in EventType]: EventBase<Type, Data> & FieldsByType<Data>[Type];
}[TypesIn<Pattern>];

export const EVENT_TYPES = [
  'task.submitted',
  'task.working',
  'task.input-required',
  'task.auth-required',
  'task.completed',
  'task.failed',
  'task.canceled',
  'task.rejected',
  'task.confirmed',
  'task.overdue',
  'task.lost',
  'task.blocked',
  'task.continued',
  'artifact.updated',
  'artifact.completed',
  'message.received',
  'request.failed',
  'request.unknown',
] as const satisfies EventType[];

export const EVENT_PATTERNS = [
  ...EVENT_TYPES,
  'task.*',
  'artifact.*',
  'message.*',
  'request.*',
  '*',
] as const satisfies EventPattern[];

/** The patterns that match a type, most specific first. */
export function patternsFor(type: string): EventPattern[] {
  return [type, `${type.slice(0, type.indexOf('.'))}.*`, '*'] as EventPattern[];
}

export function isMatch(patterns: readonly string[], type: string): boolean {
  return patternsFor(type).some((pattern) => patterns.includes(pattern));
}

export function carriesTask(type: EventType): boolean {
  return type.startsWith('task.') && type !== 'task.submitted' && type !== 'task.working';
}
