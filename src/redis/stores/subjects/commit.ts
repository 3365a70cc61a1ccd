import { isTerminal, type TaskState } from '../../../protocol/model.js';
import { escapeId, uniqueId } from '../../../support/ids.js';
import { truncate } from '../../../support/text.js';
import { agentOf } from '../../../tasks/arrival.js';
import type { Change } from '../../../tasks/fold.js';
import { restingFrom, retainedFrom, type Head } from '../../../tasks/head.js';
import type { NotificationRecord } from '../../../tasks/records.js';
import type { Database } from '../../connection/database.js';
import { fetchList, type PartitionKeys } from '../../connection/keys.js';
import { Args, type Command, type Damaged } from '../../connection/scripts.js';
import { indexEntry } from '../indexes.js';
import type { StoredSubject } from './read.js';
import { indexesOf } from './task-index.js';

export interface Commit {
  stored: StoredSubject;
  change: Change;
}

export type CommitResult = 'committed' | 'conflict' | Damaged;

/** Longer than any caller waits to see its arrival applied. */
const RECEIPT_MS = 60_000;

const MAX_QUARANTINED_BYTES = 16_384;

export const stopsChannel = (db: Database): string => `${db.registry.base}stops`;
export const fetchChannel = (db: Database): string => `${db.registry.base}fetch`;

function indexCommands(keys: PartitionKeys, subject: string, before?: Head, after?: Head): Command[] {
  const unchanged =
    before?.about === after?.about &&
    before?.task?.state === after?.task?.state &&
    before?.task?.endedAt === after?.task?.endedAt &&
    before?.task?.overdueAt === after?.task?.overdueAt &&
    before?.task?.lostAt === after?.task?.lostAt &&
    before?.task?.polling.blocked === after?.task?.polling.blocked;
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
  const listOf = (head?: Head): string => fetchList(agentOf(subject), head?.task?.polling.tier);
  for (const list of new Set([listOf(before), listOf(after)])) {
    const fetchAt = move(keys.due(list), (head) =>
      listOf(head) === list ? head.task?.polling.at : undefined,
    );
    if (fetchAt !== undefined) commands.push(['ZADD', keys.dueAgents(), 'LT', fetchAt, list]);
  }
  move(keys.streams(), (head) => head.task?.streamAt);
  move(keys.timers(), (head) => head.task?.timerAt);
  move(keys.retained(), retainedFrom);
  move(keys.resting(), restingFrom);
  return commands;
}

function partsCommands(
  keys: PartitionKeys,
  { stored, change }: Commit,
): { commands: Command[]; bytes: number } {
  const commands: Command[] = [];
  let bytes = 0;
  for (const { artifactId, append, parts } of change.writes) {
    const key = keys.parts(stored.subject, artifactId);
    const json = JSON.stringify(parts);
    if (!append) commands.push(['UNLINK', key]);
    if (parts.length > 0) commands.push(['RPUSH', key, json]);
    bytes += json.length;
  }
  return { commands, bytes };
}

function countedEndings({ head, events }: Change): string[] {
  return events
    .filter(({ type }) => isTerminal(type.slice('task.'.length) as TaskState))
    .map(({ source }) => `${head.about.agent} ending ${source}`);
}

function sideCommands(db: Database, keys: PartitionKeys, { stored, change }: Commit): Command[] {
  const { subject, head: before } = stored;
  const { task } = change.head;
  const commands = bookkeeping(keys, subject, before, change.head);
  for (const id of change.awaited) commands.push(['SET', keys.receipt(id), '', 'PX', RECEIPT_MS]);
  if (task?.stopSeq !== before?.task?.stopSeq || task?.lostAt !== before?.task?.lostAt) {
    commands.push(['PUBLISH', stopsChannel(db), subject]);
  }
  const wantsStream = task?.streamAt !== undefined && task.streamAt !== before?.task?.streamAt;
  if (wantsStream || (task?.heldEnd && !before?.task?.heldEnd))
    commands.push(['PUBLISH', fetchChannel(db), '']);
  return commands;
}

function headFields({ stored, change }: Commit, partsBytes: number): string[] {
  const { about, seq, createdAt, updatedAt, task } = change.head;
  const fields = ['head', JSON.stringify({ seq, createdAt, updatedAt, task } satisfies Omit<Head, 'about'>)];
  if (about !== stored.head?.about) fields.push('about', JSON.stringify(about));
  if (change.history) fields.push('history', JSON.stringify(change.history));
  if (change.writes.length > 0) {
    fields.push('size', String(stored.size + partsBytes));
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
      const parts = partsCommands(keys, commit);
      args.add(stored.subject, stored.version).list(headFields(commit, parts.bytes)).list(change.dedupeKeys);
      args.list(change.events.map((event) => JSON.stringify(event)));
      args
        .commands([...parts.commands, ...sideCommands(db, keys, commit)])
        .list(countedEndings(change))
        .add(change.notifications.length);
      for (const notification of change.notifications) {
        args.add(notification.source === 'push' ? notification.verdict : '', ...logEntries(notification));
      }
    });
  }
  return db.script('commit', keys, args);
}
