import { z } from 'zod';
import { artifactSchema, messageSchema, metadataSchema, statusSchema } from '../protocol/schemas.js';
import { count, text, time, type Shape } from '../protocol/shape.js';
import { groupSchema, type GroupRecord } from './outcomes.js';
import { recordLabels, requestSchema, SOURCES, taskSchema, type TaskRecord } from './records.js';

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
  'group.ended',
  'webhook.overdue',
] as const;

export type EventType = (typeof EVENT_TYPES)[number];

const baseFields = {
  /** Never changes, through retries and replays: use it as an idempotency key. */
  id: text,
  // Later versions may add types.
  type: z.enum(EVENT_TYPES).or(text),
  /** Counts from 1 for each task. */
  seq: count,
  agent: text,
  taskId: text.optional(),
  contextId: text.optional(),
  source: z.enum(SOURCES),
  /** When the inbox received the news. */
  at: time,
  data: z.unknown().optional(),
  labels: recordLabels,
};

/** The fields that only some types of event have. `FieldsByType` says which. */
const detailFields = {
  taskId: text,
  /** As of this event. */
  status: statusSchema,
  /** What the agent attached to the update, such as a percentage. */
  metadata: metadataSchema.optional(),
  task: taskSchema,
  artifact: artifactSchema,
  append: z.boolean(),
  message: messageSchema,
  request: requestSchema,
  waitingOn: z.enum(['agent', 'input']),
  /** Its members' outcomes are as of delivery. */
  group: groupSchema,
  webhook: z.object({ id: text, name: text.optional() }),
};

export const eventSchema: z.ZodType = z.object(detailFields).partial().extend(baseFields);

interface EventBase<Type extends string, Data> extends Omit<Shape<typeof baseFields>, 'data'> {
  type: Type;
  /** Your own value from `send`. If some tasks have none, say so in its type: `createInbox<Order | undefined>()`. */
  data: Data;
}

type EventDetails = Shape<typeof detailFields>;
type StatusFields = Pick<EventDetails, 'taskId' | 'status' | 'metadata'>;
type ArtifactFields = Pick<EventDetails, 'taskId' | 'artifact' | 'metadata'>;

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
  'task.overdue': TaskFields<Data> & Pick<EventDetails, 'waitingOn'>;
  'task.lost': TaskFields<Data>;
  /** The task is open, and cannot be fetched as things stand. `task.fetchError` says why. */
  'task.blocked': TaskFields<Data>;
  /** The agent answered a reply under a new task id, `task.continuedAs`. This task gets no further events. */
  'task.continued': TaskFields<Data>;
  /** With `append`, the artifact holds only the new parts; without, it is the replacement. */
  'artifact.updated': ArtifactFields & Pick<EventDetails, 'append'>;
  'artifact.completed': ArtifactFields;
  'message.received': Pick<EventDetails, 'message'>;
  'request.failed': Pick<EventDetails, 'request'>;
  'request.unknown': Pick<EventDetails, 'request'>;
  /** Its `agent` is that of the group's first member. */
  'group.ended': { group: GroupRecord<Data> };
  /** A task-scoped webhook that you made with `deadlineMs` has heard nothing in that time. */
  'webhook.overdue': Pick<EventDetails, 'webhook'>;
}

const FAMILIES = ['task.*', 'artifact.*', 'message.*', 'request.*', 'group.*', 'webhook.*', '*'] as const;

/** An event type, a family such as `task.*`, or `*` for all. */
export type EventPattern = EventType | (typeof FAMILIES)[number];

type TypesIn<Pattern> = Pattern extends `${infer Start}*`
  ? Extract<EventType, `${Start}${string}`>
  : Pattern & EventType;

/** The events that a pattern matches; by default, any event. Later versions may add types. */
export type InboxEvent<Pattern extends EventPattern = '*', Data = unknown> = {
  [Type in EventType]: EventBase<Type, Data> & FieldsByType<Data>[Type];
}[TypesIn<Pattern>];

export const EVENT_PATTERNS = [...EVENT_TYPES, ...FAMILIES] as const;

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

const attemptFields = {
  at: time,
  error: text,
  /** Where a handler threw. Only an event's last attempt has it. */
  stack: text.optional(),
  /** The process stopped or froze while it handled the event. That spends none of `retry.attempts`. */
  died: z.literal(true).optional(),
};

/** A delivery of an event that failed. */
export type Attempt = Shape<typeof attemptFields>;
export const attemptSchema: z.ZodType<Attempt> = z.object(attemptFields);
