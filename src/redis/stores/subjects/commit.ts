import { isTerminal, type TaskState } from '../../../protocol/model.js';
import { TIMINGS } from '../../../scheduling/timings.js';
import { escapeId, uniqueId } from '../../../support/ids.js';
import { agentOf } from '../../../tasks/arrival.js';
import type { Change } from '../../../tasks/fold.js';
import { restingFrom, retainedFrom, type Head, type TaskHead } from '../../../tasks/head.js';
import { isOver } from '../../../tasks/phase.js';
import type { NotificationRecord } from '../../../tasks/records.js';
import type { Database } from '../../connection/database.js';
import { fetchList, type PartitionKeys } from '../../connection/keys.js';
import type { Arg, Command, Damaged } from '../../connection/scripts.js';
import { encodeLabels } from '../deliveries/filters.js';
import { handOver, offerArgs, type HandedRun, type Offer } from '../deliveries/offers.js';
import { indexEntry } from '../indexes.js';
import { sizeOf } from '../lists.js';
import { dueCommands, signalCommands } from '../schedule/due-sets.js';
import { quarantineCommands } from './quarantine.js';
import type { StoredSubject } from './read.js';
import type { RecentSubjects } from './recent.js';
import { idsOf, indexesOf, questionEntry, QUESTIONS } from './task-index.js';
import { encodeLogEntry } from './task-log.js';

export interface Commit {
  stored: StoredSubject;
  change: Change;
  /** Its agent has had few events lately, so these need not wait behind those of a busier one. */
  hasHeadStart: boolean;
}

export type CommitResult = 'committed' | 'conflict' | Damaged;

/** About what a dedupe key takes in Redis, with the log entry that most of them come with. */
export const BYTES_PER_KEY = 150;

export const stopsChannel = (db: Database): string => `${db.registry.base}stops`;

function indexCommands(keys: PartitionKeys, subject: string, before?: Head, after?: Head): Command[] {
  const unchanged =
    before?.about === after?.about &&
    before?.eventLabels === after?.eventLabels &&
    (before?.task && isOver(before.task)) === (after?.task && isOver(after.task)) &&
    before?.task?.state === after?.task?.state &&
    before?.task?.overdueAt === after?.task?.overdueAt &&
    before?.task?.lostAt === after?.task?.lostAt &&
    !before?.task?.fetchError === !after?.task?.fetchError &&
    before?.task?.polling.blocked === after?.task?.polling.blocked;
  if (unchanged) return [];
  const entry = indexEntry((before ?? after)?.createdAt ?? 0, subject);
  const [was, is] = [indexesOf(before), indexesOf(after)];
  const [hadIds, hasIds] = [idsOf(subject, before), idsOf(subject, after)];
  const newIds = hasIds.filter((member) => !hadIds.includes(member));
  return [
    ...hadIds.filter((member) => !hasIds.includes(member)).map((member) => ['ZREM', keys.ids(), member]),
    ...(newIds.length > 0 ? [['ZADD', keys.ids(), ...newIds.flatMap((member) => [0, member])]] : []),
    ...was.filter((name) => !is.includes(name)).map((name) => ['ZREM', keys.index(name), entry]),
    ...is.filter((name) => !was.includes(name)).map((name) => ['ZADD', keys.index(name), 0, entry]),
  ];
}

/** The commands that take a subject's index entries and due times from one head to another, or to none. */
export function bookkeeping(db: Database, subject: string, before?: Head, after?: Head): Command[] {
  const keys = db.partitionFor(subject);
  const commands = indexCommands(keys, subject, before, after);
  const [asked, asks] = [questionEntry(subject, before), questionEntry(subject, after)];
  if (asked !== undefined && asked !== asks) commands.push(['ZREM', keys.index(QUESTIONS), asked]);
  if (asks !== undefined && asked !== asks) commands.push(['ZADD', keys.index(QUESTIONS), 0, asks]);
  const move = (set: string, timeOf: (head: Head) => number | undefined): number | undefined => {
    const time = after && timeOf(after);
    if (time === (before && timeOf(before))) return undefined;
    commands.push(time === undefined ? ['ZREM', set, subject] : ['ZADD', set, time, subject]);
    return time;
  };
  const signal = (set: string, at = Infinity): unknown => commands.push(...signalCommands(db, set, at));
  const listOf = (head?: Head): string => fetchList(agentOf(subject), head?.task?.polling.tier);
  for (const list of new Set([listOf(before), listOf(after)])) {
    const fetchAt = move(keys.due(list), (head) =>
      listOf(head) === list ? head.task?.polling.at : undefined,
    );
    if (fetchAt !== undefined) commands.push(['ZADD', keys.dueAgents(), 'LT', fetchAt, list]);
    signal(keys.dueAgents(), fetchAt);
  }
  signal(
    keys.streams(),
    move(keys.streams(), (head) => head.task?.streamAt),
  );
  signal(
    keys.timers(),
    move(keys.timers(), (head) => head.task?.timerAt),
  );
  signal(
    keys.copying(),
    move(keys.copying(), (head) => head.task?.copying?.at),
  );
  move(keys.retained(), retainedFrom);
  move(keys.resting(), restingFrom);
  return commands;
}

/** Writes only the artifacts' heads that differ from the stored ones. */
function artifactCommands(
  keys: PartitionKeys,
  stored: StoredSubject,
  changed: Change['artifacts'],
): Command[] {
  const { subject, artifacts } = stored;
  const commands: Command[] = [];
  for (const [artifactId, artifact] of changed) {
    const json = JSON.stringify(artifact);
    if (json === JSON.stringify(artifacts.get(artifactId))) continue;
    const field = [keys.artifacts(subject), escapeId(artifactId)];
    commands.push(artifact ? ['HSET', ...field, json] : ['HDEL', ...field]);
  }
  return commands;
}

/** Events without a task may each have labels of their own. */
function eventLabelsOf({ head, events }: Change): string[] {
  if (events.every(({ labels }) => labels === undefined)) return [];
  return events.map(({ labels = head.about.labels }) => encodeLabels(labels));
}

function countedEndings({ head, events }: Change): string[] {
  return events
    .filter(({ type }) => isTerminal(type.slice('task.'.length) as TaskState))
    .map(({ source }) => `${head.about.agent} ending ${source}`);
}

/** All of a task that decides how its member stands in a group. Undefined while it is open. */
function standingOf(task: TaskHead | undefined): string | undefined {
  if (task?.member === undefined || !isOver(task)) return undefined;
  return JSON.stringify([task.state, task.continuedAs, task.missing !== undefined]);
}

function sideCommands(db: Database, keys: PartitionKeys, { stored, change }: Commit): Command[] {
  const { subject, head: before } = stored;
  const { task } = change.head;
  const commands = bookkeeping(db, subject, before, change.head);
  if (stored.parked)
    commands.push(
      ['HDEL', keys.head(subject), 'parked', 'wait'],
      ['UNLINK', keys.parked(subject)],
      ['ZREM', keys.lateNews(), subject],
      // A wait for an answer has used the task's timer.
      ...(task?.timerAt === undefined
        ? [['ZREM', keys.timers(), subject]]
        : dueCommands(db, keys.timers(), subject, task.timerAt)),
    );
  if (task?.member !== undefined && standingOf(task) !== standingOf(before?.task))
    commands.push(...dueCommands(db, keys.changedMembers(), task.member, 0));
  commands.push(...quarantineCommands(keys, subject, change.notifications));
  for (const id of change.awaited)
    commands.push(['SET', keys.receipt(id), '', 'PX', db.clock.realMs(TIMINGS.apply.receiptMs)]);
  if (task?.stopSeq !== before?.task?.stopSeq || task?.lostAt !== before?.task?.lostAt) {
    commands.push(['PUBLISH', stopsChannel(db), subject]);
  }
  return commands;
}

export function headJson({ seq, createdAt, updatedAt, eventLabels, task }: Head): string {
  return JSON.stringify({ seq, createdAt, updatedAt, eventLabels, task } satisfies Omit<Head, 'about'>);
}

function headFields({ stored, change }: Commit, addedBytes: number): Arg[] {
  const { about } = change.head;
  const fields = ['head', headJson(change.head), 'bytes', stored.liveBytes + addedBytes];
  if (about !== stored.head?.about) fields.push('about', JSON.stringify(about));
  if (change.history) fields.push('history', JSON.stringify(change.history));
  return fields;
}

/** A quarantined body is stored beside the task's log; see quarantine.ts. */
const ownEntry = (notification: NotificationRecord): string =>
  encodeLogEntry(notification.update === undefined ? notification : { ...notification, update: undefined });

/** The shared log holds pushes alone, and no content. What was quarantined goes to the task's own log alone. */
function sharedEntry(notification: NotificationRecord): [verdict: string, entry: string] {
  const { source, verdict, taskId, update } = notification;
  if (source !== 'push') return ['', ''];
  const isAsInOwnLog = taskId !== undefined && update === undefined;
  return [verdict, isAsInOwnLog ? '' : JSON.stringify({ ...notification, update: undefined })];
}

/** Writes each subject's change whole, or not at all if the subject has changed since it was read. */
export async function commitSubjects(
  db: Database,
  keys: PartitionKeys,
  commits: Commit[],
  { recent, offers }: { recent: RecentSubjects; offers: Offer[] },
): Promise<CommitResult[]> {
  const version = uniqueId();
  const written: { events: string[]; liveBytes: number }[] = [];
  const args = offerArgs(offers).add(version);
  for (const commit of commits) {
    const { stored, change } = commit;
    args.group(() => {
      const events = change.events.map((event) => JSON.stringify(event));
      // Receipts beside a pack are not counted, since a packed subject has no live bytes to take them off again.
      const addedBytes =
        stored.place === 'live' ? sizeOf(events) + BYTES_PER_KEY * change.dedupeKeys.length : 0;
      written.push({ events, liveBytes: stored.liveBytes + addedBytes });
      args
        .add(
          stored.subject,
          stored.version,
          addedBytes,
          encodeLabels(change.head.about.labels),
          change.head.about.agents?.join(' ') ?? change.head.about.agent,
          commit.hasHeadStart ? TIMINGS.delivery.headStartMs : 0,
        )
        .list(headFields(commit, addedBytes));
      args
        .list(change.dedupeKeys)
        .list(events)
        .list(eventLabelsOf(change))
        .commands([...artifactCommands(keys, stored, change.artifacts), ...sideCommands(db, keys, commit)])
        .list(countedEndings(change))
        .list(change.notifications.map(ownEntry));
      for (const notification of change.notifications) args.add(...sharedEntry(notification));
    });
  }
  const results = await db.script<(HandedRun[] | 'conflict' | Damaged)[]>('commit', keys, args);
  return results.map((result, index) => {
    if (!Array.isArray(result)) return result;
    const { stored, change } = commits[index] as Commit;
    const { events, liveBytes } = written[index] as (typeof written)[number];
    recent.note(stored, change, { version, liveBytes });
    for (const run of result)
      handOver(offers, run, { subject: stored.subject, about: change.head.about, events });
    return 'committed';
  });
}
