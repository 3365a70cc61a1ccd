import { z } from 'zod';
import { queueStateSchema } from '../agents/types.js';
import { TASK_STATES, type TaskState } from '../protocol/model.js';
import { count, text, time, type Shape } from '../protocol/shape.js';
import type { PageOptions } from '../support/paging.js';
import type { InboxEvent } from '../tasks/events.js';
import { countsByVerdict, type RequestRecord, type Source, type Verdict } from '../tasks/records.js';

export interface ContentOption {
  /** False leaves out tasks' history and artifacts' parts, which can be large. Default true. */
  content?: boolean;
}

export interface TaskFilter extends PageOptions, ContentOption {
  agent?: string;
  state?: TaskState;
  contextId?: string;
  /** Whether the task has yet to emit its ending. One whose result is being confirmed is still open. */
  open?: boolean;
  /** Only open tasks that cannot be fetched as things stand. */
  blocked?: true;
  /** Only open tasks whose last fetch failed, and that are not blocked. */
  unreachable?: true;
  /** Only open tasks whose deadline has passed. */
  overdue?: true;
  /** Only tasks that their agent no longer knows. */
  lost?: true;
  /** Only tasks with an open question, longest wait first. */
  waiting?: true;
  /** `key:value`. With several, a task must have them all. */
  label?: string | string[];
  /** Only tasks whose `createdAt` is at or after this time. */
  since?: string | Date;
  /** Only those from before this time. */
  until?: string | Date;
  /** A whole task id, context id, messageId or RPC id. Failing that, an event's id, a label's value, or either end of a task's or a context's id. */
  search?: string;
}

export interface RequestFilter extends PageOptions {
  status?: RequestRecord['status'];
  /** `key:value`. With several, a request must have been sent with them all. */
  label?: string | string[];
}

export interface UnansweredFilter extends RequestFilter {
  agent?: string;
  /** Default: all four. */
  status?: Exclude<RequestRecord['status'], 'answered'>;
  /** Any piece of its `prompt`, its messageId or a label, in any case. */
  search?: string;
}

export type CountFilter = Pick<TaskFilter, 'agent' | 'label'>;

const countsFields = {
  /** A task whose result is being confirmed counts as `open`, and in no state. */
  tasks: z.record(z.enum(['open', 'overdue', 'lost', 'blocked', 'unreachable', ...TASK_STATES]), count),
  /** A request counts as `pending` until its task is recorded. */
  requests: z.record(z.enum(['queued', 'pending', 'failed', 'unknown']), count),
};

export type Counts = Shape<typeof countsFields>;
export const countsSchema: z.ZodType<Counts> = z.object(countsFields);

export interface NotificationFilter extends PageOptions {
  agent?: string;
  /** With `agent`, reads the task's own log, which lasts as long as the task. */
  taskId?: string;
  verdict?: Verdict;
  /** Default `push`. Only a task's own log has the others. */
  source?: Source | 'all';
}

export interface StreamOptions extends ContentOption {
  agent?: string;
  taskId?: string;
  /** `key:value`. With several, an event must have them all. */
  label?: string | string[];
  /** Resumes after the item that had this cursor. By default, the stream starts now. */
  cursor?: string;
  signal?: AbortSignal;
}

export interface TaskStreamOptions extends ContentOption {
  /** Starts after the event with this `seq`. By default, at the first. */
  after?: number;
  signal?: AbortSignal;
}

export interface StreamItem<Data = unknown> {
  cursor: string;
  /** Absent on the first item, which only gives the starting cursor, and on one that reports a gap. */
  event?: InboxEvent<'*', Data>;
  /** The cursor was so old that some events have left the stream. They are still in their tasks' own lists. */
  gap?: true;
}

const overviewFields = {
  tasks: z.object({ open: count, waiting: count }),
  queue: z.object({ jobs: count, oldestAgeMs: count }),
  /** The agents that have queued sends, and why those wait. */
  sendQueues: z.array(z.object({ agent: text, queued: count, queue: queueStateSchema })),
  /** Summed over all subscribers. */
  backlog: count,
  deadLetters: count,
  /** Pushes by verdict in each minute of the last hour, oldest first. */
  activity: z.array(z.object({ at: time, pushes: countsByVerdict })),
  /** The live processes. Roles are `ingest`, `api`, `worker` and `subscriber:<name>`. A loop that fails has an `error`. */
  processes: z.array(
    z.object({
      id: text,
      roles: z.array(text),
      loops: z.array(z.object({ name: text, failingSince: time.optional(), error: text.optional() })),
      startedAt: time,
      seenAt: time,
    }),
  ),
  /** `risks` names the settings under which this Redis could lose data. */
  redis: z.object({ usedBytes: count, maxBytes: count.optional(), partitions: count, risks: z.array(text) }),
  /** The size of the tasks in each place; that of live ones is an estimate. `warnings` says what needs attention. */
  storage: z.object({ liveBytes: count, packedBytes: count, archivedBytes: count, warnings: z.array(text) }),
  publicUrl: text.optional(),
};

export type Overview = Shape<typeof overviewFields>;
export const overviewSchema: z.ZodType<Overview> = z.object(overviewFields);
