import { isTerminal, type TaskState } from '../../../protocol/model.js';
import { TIMINGS } from '../../../scheduling/timings.js';
import { escapeId, uniqueId } from '../../../support/ids.js';
import { agentOf } from '../../../tasks/arrival.js';
import type { Change } from '../../../tasks/fold.js';
import { restingFrom, retainedFrom, type Head, type Polling, type TaskHead } from '../../../tasks/head.js';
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

function idCommands(keys: PartitionKeys, subject: string, before?: Head, after?: Head): Command[] {
  const had = idsOf(subject, before);
  const has = idsOf(subject, after);
  const commands: Command[] = had.filter((id) => !has.includes(id)).map((id) => ['ZREM', keys.ids(), id]);
  const added: Command = ['ZADD', keys.ids()];
  for (const id of has) if (!had.includes(id)) added.push(0, id);
  if (added.length > 2) commands.push(added);
  return commands;
}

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
  const hasSameIds = before?.about === after?.about && !before?.task === !after?.task;
  const commands = hasSameIds ? [] : idCommands(keys, subject, before, after);
  const was = indexesOf(before);
  const is = indexesOf(after);
  for (const name of was) if (!is.includes(name)) commands.push(['ZREM', keys.index(name), entry]);
  for (const name of is) if (!was.includes(name)) commands.push(['ZADD', keys.index(name), 0, entry]);
  return commands;
}

/** Each tier of an agent's fetches has a list of its own, so a task may move from one to another. */
function fetchCommands(db: Database, subject: string, before?: Polling, after?: Polling): Command[] {
  const keys = db.partitionFor(subject);
  const from = before?.at === undefined ? undefined : fetchList(agentOf(subject), before.tier);
  const to = after?.at === undefined ? undefined : fetchList(agentOf(subject), after.tier);
  const commands: Command[] = from === undefined || from === to ? [] : [['ZREM', keys.due(from), subject]];
  const at = after?.at;
  if (to === undefined || at === undefined || (from === to && at === before?.at)) return commands;
  commands.push(['ZADD', keys.due(to), at, subject], ['ZADD', keys.dueAgents(), 'LT', at, to]);
  return commands.concat(signalCommands(db, keys.dueAgents(), at));
}

/** The sorted sets that hold a subject under one of its times. A signal wakes the work that must not wait for a poll. */
const TIMED_SETS = [
  { set: 'streams', timeOf: ({ task }: Head) => task?.streamAt, isSignaled: true },
  { set: 'timers', timeOf: ({ task }: Head) => task?.timerAt, isSignaled: true },
  { set: 'copying', timeOf: ({ task }: Head) => task?.copying?.at, isSignaled: true },
  { set: 'retained', timeOf: retainedFrom, isSignaled: false },
  { set: 'resting', timeOf: restingFrom, isSignaled: false },
] as const;

/** The commands that take a subject's index entries and due times from one head to another, or to none. */
export function bookkeeping(db: Database, subject: string, before?: Head, after?: Head): Command[] {
  const keys = db.partitionFor(subject);
  const commands = indexCommands(keys, subject, before, after);
  const asked = questionEntry(subject, before);
  const asks = questionEntry(subject, after);
  if (asked !== undefined && asked !== asks) commands.push(['ZREM', keys.index(QUESTIONS), asked]);
  if (asks !== undefined && asked !== asks) commands.push(['ZADD', keys.index(QUESTIONS), 0, asks]);
  if (before?.task?.polling.at !== undefined || after?.task?.polling.at !== undefined)
    commands.push(...fetchCommands(db, subject, before?.task?.polling, after?.task?.polling));
  for (const { set, timeOf, isSignaled } of TIMED_SETS) {
    const time = after && timeOf(after);
    if (time === (before && timeOf(before))) continue;
    if (time === undefined) commands.push(['ZREM', keys[set](), subject]);
    else if (isSignaled) commands.push(...dueCommands(db, keys[set](), subject, time));
    else commands.push(['ZADD', keys[set](), time, subject]);
  }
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
      handOver(offers, run, {
        subject: stored.subject,
        about: change.head.about,
        events: change.events,
        json: events,
      });
    return 'committed';
  });
}
