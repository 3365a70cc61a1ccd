import { escapeId } from '../../support/ids.js';
import { parseStored } from '../../support/objects.js';
import type { Page, PageOptions } from '../../support/paging.js';
import type { GroupState } from '../../tasks/outcomes.js';
import type { Labels } from '../../tasks/records.js';
import { Database, together, type Write } from '../connection/database.js';
import { RegistryKeys } from '../connection/keys.js';
import type { Command } from '../connection/scripts.js';
import { Documents } from './documents.js';
import { idInEntry, indexEntry } from './indexes.js';
import type { RequestRef } from './requests.js';
import { dueCommands } from './schedule/due-sets.js';

/** A group as it is stored. Its size does not grow with its members. `groups/rules.ts` says how it changes. */
export interface StoredGroup {
  id: string;
  /** Stands for it in all keys, since an id can be used again, and must not outlast an erasure. */
  uid: string;
  /** The fingerprint of what it was made from. */
  content: string;
  /** That of its first member. */
  agent: string;
  size: number;
  until: 'all' | 'any';
  cancelRest: boolean;
  data?: unknown;
  labels: Labels;
  traceparent?: string;
  state: GroupState;
  createdAt: number;
  deadlineAt?: number;
  endedAt?: number;
  /** What is left to do after its ending: cancel the members that are open, and emit the event. */
  mustCancel?: boolean;
  mustTell?: boolean;
}

export interface Member extends RequestRef {
  name: string;
}

/** How many members have ended, and how many of those have completed. */
export interface MemberCounts {
  ended: number;
  completed: number;
}

/** Names a member by its place in its group. Its request and its task carry this. */
export const memberRef = (uid: string, index: number): string => `${uid} ${index}`;

export function readMemberRef(ref: string): { uid: string; index: number } {
  const [uid = '', index] = ref.split(' ');
  return { uid, index: Number(index) };
}

/** The subject of the group's one event. */
export const groupSubject = ({ agent, uid }: StoredGroup): string => `${agent}:${uid}:group`;

/** The group's uid. Undefined for any other subject. */
export function groupOfSubject(subject: string): string | undefined {
  const [, uid, kind] = subject.split(':');
  return kind === 'group' ? uid : undefined;
}

function indexesOf(keys: RegistryKeys, { state, labels }: StoredGroup): string[] {
  const byLabel = Object.entries(labels).map(([name, value]) => keys.groupLabel(name, value));
  return [keys.groupIndex(), keys.groupIndex(state), ...byLabel];
}

function bookkeeping(db: Database, uid: string, before?: StoredGroup, after?: StoredGroup): Command[] {
  const keys = db.registry;
  const commands: Command[] = [];
  if (before)
    for (const index of indexesOf(keys, before))
      commands.push(['ZREM', index, indexEntry(before.createdAt, uid)]);
  if (!after) {
    if (before) commands.push(['HDEL', keys.groupIds(), escapeId(before.id)]);
    return [
      ...commands,
      ['ZREM', keys.groupsDue(), uid],
      ['UNLINK', keys.groupMembers(uid), keys.groupEndings(uid)],
    ];
  }
  for (const index of indexesOf(keys, after))
    commands.push(['ZADD', index, 0, indexEntry(after.createdAt, uid)]);
  if (after.mustCancel || after.mustTell) commands.push(...dueCommands(db, keys.groupsDue(), uid, 0));
  else if (!before && after.deadlineAt !== undefined)
    commands.push(...dueCommands(db, keys.groupsDue(), uid, after.deadlineAt));
  return commands;
}

/** Groups by their uid. Their members are kept apart, so that one's ending costs the same at any size. */
export class GroupStore extends Documents<StoredGroup> {
  readonly #keys = this.db.registry;

  constructor(db: Database) {
    super(db, db.registry.groups(), (uid, before, after) => bookkeeping(db, uid, before, after));
  }

  async byId(id: string): Promise<StoredGroup | undefined> {
    const uid = await this.db.hget(this.#keys.groupIds(), escapeId(id));
    return uid === null ? undefined : this.get(uid);
  }

  /** The write that stores a new group. It fails if the id is taken. */
  creating(group: StoredGroup, members: Member[]): Write {
    const [ids, id] = [this.#keys.groupIds(), escapeId(group.id)];
    const fields = members.flatMap((member, index) => [index, JSON.stringify(member)]);
    const commands = [
      ['HSET', ids, id, group.uid],
      ['HSET', this.#keys.groupMembers(group.uid), ...fields],
    ];
    return together([this.adding(group.uid, group), { guards: [[ids, id, null]], commands }]);
  }

  async member(uid: string, index: number): Promise<Member | undefined> {
    return parseStored(await this.db.hget(this.#keys.groupMembers(uid), String(index)));
  }

  /** In the order in which they were given. None if the group has gone. */
  async members(uid: string): Promise<Member[]> {
    // An object lists whole-number keys in ascending order.
    const stored = await this.db.use((redis) => redis.hgetall(this.#keys.groupMembers(uid)));
    return Object.values(stored).map((json) => JSON.parse(json) as Member);
  }

  /** Notes how a member stands, and has its group judged. `gone` ends it, unless it had ended before. */
  async noteMember(
    { uid, index }: { uid: string; index: number },
    member: Member,
    standing: 'open' | 'completed' | 'not-completed' | 'gone',
  ): Promise<void> {
    const endings = this.#keys.groupEndings(uid);
    const command = {
      open: ['ZREM', endings, index],
      completed: ['ZADD', endings, 1, index],
      'not-completed': ['ZADD', endings, 0, index],
      gone: ['ZADD', endings, 'NX', 0, index],
    }[standing];
    await this.db.write(
      this.#keys,
      [command, ...dueCommands(this.db, this.#keys.groupsDue(), uid, 0)],
      [[this.#keys.groupMembers(uid), String(index), JSON.stringify(member)]],
    );
  }

  async counts(uid: string): Promise<MemberCounts> {
    const endings = this.#keys.groupEndings(uid);
    const [completed, others] = await this.db.use((redis) =>
      Promise.all([redis.zcount(endings, 1, 1), redis.zcount(endings, 0, 0)]),
    );
    return { ended: completed + others, completed };
  }

  /** The newest groups in one index: that of the first label, or else that of the state. */
  newest(
    { state, labels: [label] }: { state?: GroupState; labels: (readonly [string, string])[] },
    options: PageOptions,
  ): Promise<Page<StoredGroup>> {
    return this.page(label ? this.#keys.groupLabel(...label) : this.#keys.groupIndex(state), options);
  }

  async withLabels(labels: (readonly [string, string])[]): Promise<StoredGroup[]> {
    const sets = labels.map(([name, value]) => this.#keys.groupLabel(name, value));
    return this.getMany((await this.db.use((redis) => redis.zinter(sets.length, sets))).map(idInEntry));
  }
}
