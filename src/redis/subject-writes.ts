import { isTerminal, type TaskState } from '../protocol/model.js';
import { escapeId, uniqueId } from '../support/ids.js';
import { truncate } from '../support/text.js';
import { agentOf } from '../tasks/arrival.js';
import type { Change } from '../tasks/fold.js';
import { retainedFrom, type Head } from '../tasks/head.js';
import type { NotificationRecord } from '../tasks/records.js';
import { AT_ONCE } from '../tasks/schedule.js';
import type { Database } from './database.js';
import { indexEntry } from './indexes.js';
import type { PartitionKeys } from './keys.js';
import { Args, type Command } from './scripts.js';
import type { StoredSubject } from './subject-reads.js';
import { indexesOf } from './task-index.js';

export interface Commit {
  stored: StoredSubject;
  change: Change;
}

export type CommitResult = 'committed' | 'conflict' | 'damaged';

const MAX_QUARANTINED_BYTES = 16_384;

export const stopsChannel = (db: Database): string => `${db.registry.base}stops`;
export const fetchChannel = (db: Database): string => `${db.registry.base}fetch`;

function indexCommands(keys: PartitionKeys, subject: string, before?: Head, after?: Head): Command[] {
  const unchanged =
    before?.about === after?.about &&
    before?.task?.state === after?.task?.state &&
    before?.task?.endedAt === after?.task?.endedAt;
  if (unchanged) return [];
  const entry = indexEntry((before ?? after)?.createdAt ?? 0, subject);
  const [was, is] = [indexesOf(before), indexesOf(after)];
  return [
    ...was.filter((name) => !is.includes(name)).map((name) => ['ZREM', keys.index(name), entry]),
    ...is.filter((name) => !was.includes(name)).map((name) => ['ZADD', keys.index(name), 0, entry]),
  ];
}

/** The commands that take a subject's index entries and due times from one head to another, or to none. */
export function bookkeeping(keys: PartitionKeys, subject: string, before?: Head, after?: Head): Command[] {
  const commands = indexCommands(keys, subject, before, after);
  const move = (set: string, timeOf: (head: Head) => number | undefined): number | undefined => {
    const time = after && timeOf(after);
    if (time === (before && timeOf(before))) return undefined;
    commands.push(time === undefined ? ['ZREM', set, subject] : ['ZADD', set, time, subject]);
    return time;
  };
  const agent = agentOf(subject);
  const fetchAt = move(keys.due(agent), (head) => head.task?.polling.at);
  if (fetchAt !== undefined) commands.push(['ZADD', keys.dueAgents(), 'LT', fetchAt, agent]);
  move(keys.timers(), (head) => head.task?.timerAt);
  move(keys.retained(), retainedFrom);
  return commands;
}

function sideCommands(db: Database, keys: PartitionKeys, { stored, change }: Commit): Command[] {
  const { subject, head: before } = stored;
  const { task, about } = change.head;
  const commands = bookkeeping(keys, subject, before, change.head);
  for (const { artifactId, append, parts } of change.writes) {
    if (!append) commands.push(['UNLINK', keys.parts(subject, artifactId)]);
    if (parts.length > 0) commands.push(['RPUSH', keys.parts(subject, artifactId), JSON.stringify(parts)]);
  }
  for (const { type, source } of change.events) {
    if (isTerminal(type.slice('task.'.length) as TaskState)) {
      commands.push(['HINCRBY', keys.counters(), `${about.agent} ending ${source}`, 1]);
    }
  }
  if (task?.stopSeq !== before?.task?.stopSeq || task?.lostAt !== before?.task?.lostAt) {
    commands.push(['PUBLISH', stopsChannel(db), subject]);
  }
  if (task?.polling.at === AT_ONCE) commands.push(['PUBLISH', fetchChannel(db), '']);
  return commands;
}

function headFields({ stored, change }: Commit): string[] {
  const { about, seq, createdAt, updatedAt, task } = change.head;
  const fields = ['head', JSON.stringify({ seq, createdAt, updatedAt, task } satisfies Omit<Head, 'about'>)];
  if (about !== stored.head?.about) fields.push('about', JSON.stringify(about));
  if (change.history) fields.push('history', JSON.stringify(change.history));
  if (change.writes.length > 0) {
    fields.push('artifacts', (task?.artifacts ?? []).map(({ info }) => escapeId(info.artifactId)).join(' '));
  }
  return fields;
}

/** The shared log holds no content. What was quarantined goes to the task's own log alone. */
function logEntries(notification: NotificationRecord): [entry: string, detailed: string] {
  if (notification.update === undefined) return [JSON.stringify(notification), ''];
  const json = JSON.stringify(notification.update);
  const update =
    json.length > MAX_QUARANTINED_BYTES ? truncate(json, MAX_QUARANTINED_BYTES) : notification.update;
  return [
    JSON.stringify({ ...notification, update: undefined }),
    JSON.stringify({ ...notification, update }),
  ];
}

/** Writes each subject's change whole, or not at all if the subject has changed since it was read. */
export function commitSubjects(
  db: Database,
  keys: PartitionKeys,
  commits: Commit[],
): Promise<CommitResult[]> {
  const args = new Args(uniqueId());
  for (const commit of commits) {
    const { stored, change } = commit;
    args.group(() => {
      args.add(stored.subject, stored.version).list(headFields(commit)).list(change.keys);
      args.list(change.events.map((event) => JSON.stringify(event)));
      args.commands(sideCommands(db, keys, commit)).add(change.notifications.length);
      for (const notification of change.notifications) {
        args.add(notification.source === 'push' ? notification.verdict : '', ...logEntries(notification));
      }
    });
  }
  return db.script('commit', keys, args);
}
