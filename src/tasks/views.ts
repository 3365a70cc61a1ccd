import type { Message, Part } from '../protocol/model.js';
import { findDrafts, type MarkedArtifact } from '../protocol/vendors/drafts.js';
import { compact } from '../support/objects.js';
import { isoTime } from '../support/text.js';
import { carriesTask, type InboxEvent } from './events.js';
import { describeFollowing } from './following-rules.js';
import {
  eventId,
  inOrder,
  openQuestion,
  waitingSince,
  type About,
  type ArtifactHead,
  type Head,
  type StoredEvent,
} from './head.js';
import { withCopies } from './link-rules.js';
import { isOver, overSince } from './phase.js';
import type { TaskRecord } from './records.js';

export interface TaskContent {
  artifacts: ReadonlyMap<string, ArtifactHead>;
  parts: ReadonlyMap<string, Part[]>;
  history: Message[];
}

/** The public record of a task. */
export function toTaskRecord(head: Head, content: TaskContent): TaskRecord | undefined {
  const { about, task } = head;
  if (!task || about.taskId === undefined) return undefined;
  const heads = inOrder(content.artifacts.values());
  const { copies, status } = task;
  const copied = <Holder extends { parts: Part[] }>(holder: Holder): Holder =>
    copies ? { ...holder, parts: withCopies(holder.parts, copies) } : holder;
  const artifacts = heads.map(({ info }) =>
    copied({ ...info, parts: content.parts.get(info.artifactId) ?? [] }),
  );
  const marked = (): MarkedArtifact[] =>
    artifacts.map((artifact, index) => ({ ...artifact, partial: heads[index]?.partial }));
  const missing = task.missing ?? (isOver(task) ? task.copying?.error : undefined);
  return compact({
    agent: about.agent,
    taskId: about.taskId,
    contextId: about.contextId,
    state: task.state,
    status: status.message ? { ...status, message: copied(status.message) } : status,
    artifacts,
    drafts: task.isFromAdk ? findDrafts(marked()) : undefined,
    history: content.history.map(copied),
    metadata: task.metadata ?? {},
    prompt: task.prompt,
    cancelRequest: task.cancelRequest,
    data: about.data,
    labels: about.labels,
    referenceTaskIds: task.referenceTaskIds,
    openQuestion: openQuestion(head),
    waitingSince: isoTime(waitingSince(head)),
    continuedAs: task.continuedAs,
    push: describeFollowing(task),
    confirmed: task.confirmed,
    fetchError: task.fetchError,
    missing: missing && { code: missing.code, message: missing.message, at: missing.at },
    createdAt: isoTime(head.createdAt),
    updatedAt: isoTime(head.updatedAt),
    endedAt: isoTime(overSince(task)),
    overdueAt: isoTime(task.overdueAt),
    lostAt: isoTime(task.lostAt),
  });
}

/** Of a stored event's fields, those that `toEvent` has set already, and those that are for the inbox alone. */
const NOT_COPIED = new Set(['type', 'seq', 'source', 'at', 'tag', 'skip', 'partsIn', 'keeps', 'traceparent']);

/** Field by field, since spreading and compacting would cost each delivery several times as much. */
export function toEvent(about: About, stored: StoredEvent, task?: TaskRecord): InboxEvent {
  const { type, seq, source, at } = stored;
  const { agent, taskId, contextId, data, labels } = about;
  const event: Record<string, unknown> = { id: eventId(about, stored), type, seq, agent };
  if (taskId !== undefined) event.taskId = taskId;
  if (contextId !== undefined) event.contextId = contextId;
  event.source = source;
  event.at = isoTime(at);
  if (data !== undefined) event.data = data;
  event.labels = labels;
  for (const name in stored) {
    const value = stored[name as keyof StoredEvent];
    if (!NOT_COPIED.has(name) && value !== undefined) event[name] = value;
  }
  if (task && carriesTask(type)) event.task = task;
  return event as unknown as InboxEvent;
}

export function withoutContent(stored: StoredEvent): StoredEvent {
  return stored.artifact ? { ...stored, artifact: { ...stored.artifact, parts: [] } } : stored;
}
