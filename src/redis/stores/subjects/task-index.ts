import type { TaskState } from '../../../protocol/model.js';
import { escapeId } from '../../../support/ids.js';
import { parseStored } from '../../../support/objects.js';
import { splitLabel, waitingSince, type About, type Head } from '../../../tasks/head.js';
import { isOver } from '../../../tasks/phase.js';
import type { Database } from '../../connection/database.js';
import type { PartitionKeys } from '../../connection/keys.js';
import { countCommon, idInEntry, indexEntry, newestEntries, total } from '../indexes.js';

export interface IndexFilter {
  agent?: string;
  state?: TaskState;
  contextId?: string;
  open?: boolean;
  blocked?: boolean;
  unreachable?: boolean;
  overdue?: boolean;
  lost?: boolean;
  labels?: (readonly [key: string, value: string])[];
}

/** Each task is in one of these two, by whether it is over. */
export const OPEN = 'open';
export const ENDED = 'ended';

/** The indexes that hold the tasks which match a filter. A task matches if it is in them all. */
export function indexesFor(filter: IndexFilter): string[] {
  const { agent, state, contextId, open, blocked, unreachable, overdue, lost, labels = [] } = filter;
  const names = ['all'];
  if (agent !== undefined) names.push(`agent:${agent}`);
  if (state !== undefined) names.push(`state:${state}`);
  if (contextId !== undefined) names.push(`context:${escapeId(contextId)}`);
  if (open !== undefined) names.push(open ? OPEN : ENDED);
  if (blocked) names.push('blocked');
  if (unreachable) names.push('unreachable');
  if (overdue) names.push('overdue');
  if (lost) names.push('lost');
  for (const [key, value] of labels) names.push(`label:${escapeId(key)}:${escapeId(value)}`);
  return names;
}

/** The subjects that have no task. */
export const TASKLESS = 'taskless';

/** The subjects that have an event with this label of its own. */
export function eventLabelIndex([key, value]: readonly [string, string]): string {
  return `event-label:${escapeId(key)}:${escapeId(value)}`;
}

export function indexesOf(head: Head | undefined): string[] {
  if (!head) return [];
  const ofEvents = (head.eventLabels ?? []).map((pair) => eventLabelIndex(splitLabel(pair)));
  if (!head.task) return [TASKLESS, ...ofEvents];
  const { agent, contextId, labels } = head.about;
  const { state, overdueAt, lostAt, polling, fetchError } = head.task;
  const open = !isOver(head.task);
  return indexesFor({
    agent,
    state,
    contextId,
    open,
    blocked: open && polling.blocked,
    unreachable: open && fetchError !== undefined && !polling.blocked,
    overdue: open && overdueAt !== undefined,
    lost: lostAt !== undefined,
    labels: Object.entries(labels),
  }).concat(ofEvents);
}

/** A task's members in the set `ids`, which sorts them by the task's, its context's and its events' ids. */
export function idsOf(subject: string, head: Head | undefined): string[] {
  if (!head?.task) return [];
  const { taskId, contextId, uid } = head.about;
  const ids = [...new Set([taskId, contextId, uid])].filter((id) => id !== undefined);
  return ids.map((id) => `${escapeId(id)} ${subject}`);
}

/** The tasks that have an open question. Unlike the other indexes, it sorts by when that was asked. */
export const QUESTIONS = 'questions';

/** The time of the question, and then the task's entry in the other indexes. */
export function questionEntry(subject: string, head: Head | undefined): string | undefined {
  const since = head && waitingSince(head);
  return head && since !== undefined ? indexEntry(since, indexEntry(head.createdAt, subject)) : undefined;
}

/** In each partition. A beginning that more ids share is too short to search by. */
const MAX_WITH_ID = 500;
/** How many entries one page may examine, when filters overlap little. */
const MAX_EXAMINED = 10_000;

export interface IndexPage {
  entries: string[];
  /** Where the next page starts, if there may be one. */
  next?: string;
}

/** Finds tasks through sorted sets, newest first. No query scans the keyspace. */
export class TaskIndex {
  constructor(private readonly db: Database) {}

  #sets(name: string): string[] {
    return this.db.partitions.map((keys) => keys.index(name));
  }

  /** How many tasks match each filter. */
  async counts(filters: IndexFilter[]): Promise<number[]> {
    const groups = filters.map(indexesFor).map((names) => (names.length > 1 ? names.slice(1) : names));
    const countIn = (keys: PartitionKeys): Promise<number[]> => {
      const sets = groups.map((names) => names.map(keys.index));
      return countCommon(this.db, keys, sets);
    };
    const byPartition = await Promise.all(this.db.partitions.map(countIn));
    return groups.map((_, index) => byPartition.reduce((sum, counts) => sum + (counts[index] as number), 0));
  }

  async count(filter: IndexFilter): Promise<number> {
    return (await this.counts([filter]))[0] as number;
  }

  /** The subjects of the tasks that have this id, or one that starts so. */
  async withId(id: string, match: 'whole' | 'start'): Promise<string[]> {
    const start = escapeId(`${id}.`).slice(0, -1);
    const from = match === 'whole' ? `${escapeId(id)} ` : start;
    const found = await this.db.inPartitions((redis, keys) =>
      redis.zrangebylex(keys.ids(), `[${from}`, `(${from}~`, 'LIMIT', 0, MAX_WITH_ID),
    );
    return found.flat().map((member) => member.slice(member.indexOf(' ') + 1));
  }

  /** The entries of one partition's index after `after`, oldest first. */
  oldest(keys: PartitionKeys, name: string, after: string, limit: number): Promise<string[]> {
    return this.db.use((redis) => redis.zrangebylex(keys.index(name), `(${after}`, '+', 'LIMIT', 0, limit));
  }

  /** All the subjects in one partition's index, a page at a time, oldest first. */
  async *walk(keys: PartitionKeys, name: string, pageSize: number): AsyncGenerator<string[]> {
    for (let after: string | undefined = ''; after !== undefined;) {
      const entries = await this.oldest(keys, name, after, pageSize);
      yield entries.map(idInEntry);
      after = entries.at(-1);
    }
  }

  /** The subjects of all the tasks that match a filter, a page at a time, newest first. */
  async *findAll(filter: IndexFilter, pageSize: number): AsyncGenerator<string[]> {
    let before: string | undefined;
    do {
      const { entries, next } = await this.find(filter, pageSize, before);
      yield entries.map(idInEntry);
      before = next;
    } while (before);
  }

  /** Walks the smallest index that applies, and keeps the entries that the others hold too. */
  async find(filter: IndexFilter, limit: number, before?: string): Promise<IndexPage> {
    const names = indexesFor(filter);
    if (names.length > 1) names.shift();
    const sizes =
      names.length > 1 ? await Promise.all(names.map((name) => total(this.db, this.#sets(name)))) : [0];
    const [smallest] = names.splice(sizes.indexOf(Math.min(...sizes)), 1) as [string];

    const entries: string[] = [];
    const step = names.length > 0 ? Math.max(limit + 1, 200) : limit + 1;
    let next = before;
    for (let examined = 0; examined < MAX_EXAMINED; examined += step) {
      const candidates = await newestEntries(this.db, this.#sets(smallest), next, step);
      entries.push(...(await this.#inAll(names, candidates)));
      if (entries.length > limit) return { entries: entries.slice(0, limit), next: entries[limit - 1] };
      if (candidates.length < step) return { entries };
      next = candidates.at(-1);
    }
    return { entries, next };
  }

  /** Entries of `QUESTIONS` whose tasks match a filter, longest wait first. It reads one stretch, so it may give none. */
  async questions(filter: IndexFilter, count: number, after = ''): Promise<IndexPage> {
    const pages = await Promise.all(
      this.db.partitions.map((keys) => this.oldest(keys, QUESTIONS, after, count + 1)),
    );
    const all = pages.flat().sort();
    const candidates = all.slice(0, count);
    const kept = new Set(await this.#inAll(indexesFor(filter).slice(1), candidates.map(idInEntry)));
    return {
      entries: candidates.filter((entry) => kept.has(idInEntry(entry))),
      next: all.length > count ? candidates.at(-1) : undefined,
    };
  }

  /** The ids and labels of some tasks, without the rest of their heads. */
  async abouts(subjects: string[]): Promise<(About | undefined)[]> {
    const stored = await this.db.use((redis) =>
      Promise.all(
        subjects.map((subject) => redis.hget(this.db.partitionFor(subject).head(subject), 'about')),
      ),
    );
    return stored.map((json) => parseStored<About>(json));
  }

  async #inAll(names: string[], candidates: string[]): Promise<string[]> {
    let kept = candidates;
    for (const name of names) {
      if (kept.length === 0) break;
      const sets = this.#sets(name);
      const scores = await this.db.use((redis) => Promise.all(sets.map((set) => redis.zmscore(set, kept))));
      kept = kept.filter((_, index) => scores.some((partition) => partition[index] !== null));
    }
    return kept;
  }
}
