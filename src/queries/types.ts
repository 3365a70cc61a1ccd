import type { TaskState } from '../protocol/model.js';
import type { PageOptions } from '../support/paging.js';
import type { InboxEvent } from '../tasks/events.js';
import type { Source, Verdict } from '../tasks/records.js';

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
  /** Only open tasks whose deadline has passed. */
  overdue?: true;
  /** Only tasks that their agent no longer knows. */
  lost?: true;
  /** `key:value`. With several, a task must have them all. */
  label?: string | string[];
  /** Only tasks whose `createdAt` is at or after this time. */
  since?: string | Date;
  /** Only those from before this time. */
  until?: string | Date;
  /** A whole task id, context id, messageId or RPC id. Failing that, an event's id, or the beginning of a task's or a context's. */
  search?: string;
}

export type CountFilter = Pick<TaskFilter, 'agent' | 'label'>;

export interface Counts {
  /** A task whose result is being confirmed counts as `open`, and in no state. */
  tasks: Record<'open' | 'overdue' | 'lost' | 'blocked' | TaskState, number>;
  /** A request counts as `pending` until its task is recorded. */
  requests: Record<'queued' | 'pending' | 'failed' | 'unknown', number>;
}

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

export interface Overview {
  tasks: { open: number; waiting: number };
  queue: { jobs: number; oldestAgeMs: number };
  /** Summed over all subscribers. */
  backlog: number;
  deadLetters: number;
  /** Pushes by verdict in each minute of the last hour, oldest first. */
  activity: { at: string; pushes: Record<Verdict, number> }[];
  /** The live processes. Roles are `ingest`, `api`, `worker` and `subscriber:<name>`. */
  processes: { id: string; roles: string[]; startedAt: string; seenAt: string }[];
  /** `risks` names the settings under which this Redis could lose data. */
  redis: { usedBytes: number; maxBytes?: number; partitions: number; risks: string[] };
  /** The size of the tasks in each place; that of live ones is an estimate. `warnings` says what needs attention. */
  storage: { liveBytes: number; packedBytes: number; archivedBytes: number; warnings: string[] };
  publicUrl?: string;
}
