import type { Part } from '../../protocol/model.js';
import { TIMINGS } from '../../scheduling/timings.js';
import { escapeId } from '../../support/ids.js';
import { parseStored, sum } from '../../support/objects.js';
import type { Page, PageOptions } from '../../support/paging.js';
import { taskSubject, type StoredRequest } from '../../tasks/arrival.js';
import { hasAllLabels } from '../../tasks/head.js';
import type { RequestRecord, SentRequest } from '../../tasks/records.js';
import type { Database, Guard, Write } from '../connection/database.js';
import type { RegistryKeys } from '../connection/keys.js';
import type { Command } from '../connection/scripts.js';
import { Documents } from './documents.js';
import { countCommon, idInEntry, indexEntry } from './indexes.js';
import { countChange, countsByAgent, type RequestCounts } from './request-counts.js';
import { dueCommands, signalCommands } from './schedule/due-sets.js';

/** Taking a queued request is guarded by its agent's count, so two workers cannot both take the last place. */
export interface SendCount {
  /** Counts the requests that were taken. */
  taken: number;
  /** When the last was taken. */
  takenAt?: number;
}

const UNRECORDED = 'unrecorded';

export function requestKey(agent: string, id: string): string {
  return `${agent}:${escapeId(id)}`;
}

export type RequestRef = Pick<RequestRecord, 'agent' | 'messageId'>;

export const keyOf = ({ agent, messageId }: RequestRef): string => requestKey(agent, messageId);

const ORIGIN_LINK = 'origin';
const requestLink = (key: string): string => `request ${key}`;
const answerLink = (questionId: string): string => `answer ${questionId}`;

/** Everything that points at a request, as the commands that add it and the commands that remove it. */
export function pointers(
  keys: RegistryKeys,
  key: string,
  stored: StoredRequest | undefined,
): { add: Command[]; remove: Command[] } {
  const add: Command[] = [];
  const remove: Command[] = [];
  if (!stored) return { add, remove };
  const inSet = (set: string, score: number, member: string): void => {
    add.push(['ZADD', set, score, member]);
    remove.push(['ZREM', set, member]);
  };
  const inHash = (hash: string, field: string): void => {
    add.push(['HSET', hash, field, key]);
    remove.push(['HDEL', hash, field]);
  };

  const { agent, status, taskId, createdAt, updatedAt } = stored.record;
  const entry = indexEntry(Date.parse(createdAt), key);
  inSet(keys.requestIndex(agent), 0, entry);
  inSet(keys.requestIndex(agent, status), 0, entry);
  if (stored.unrecorded) inSet(keys.requestIndex(agent, UNRECORDED), 0, entry);
  for (const [name, value] of Object.entries(stored.terms.labels ?? {}))
    inSet(keys.requestLabel(name, value), 0, entry);
  if (status === 'queued')
    add.push(['ZADD', keys.queuedAgents(), 0, agent], ['PUBLISH', keys.queuedAgents(), 0]);
  for (const rpcId of stored.rpcIds) inHash(keys.rpcIds(), requestKey(agent, rpcId));
  if (stored.dueAt !== undefined) inSet(keys.requestsDue(), stored.dueAt, key);
  if (status === 'unknown')
    inSet(keys.requestsUnknown(), Date.parse(updatedAt) + TIMINGS.sends.lookup.firstMs, key);
  if (stored.mustCancel && taskId !== undefined) inSet(keys.requestsToCancel(), 0, key);
  // A request with a task lives as long as the task.
  if (taskId !== undefined) inHash(keys.links(taskSubject(agent, taskId)), requestLink(key));
  else if (stored.dueAt === undefined && status !== 'queued')
    inSet(keys.requestsRetained(), Date.parse(updatedAt), key);
  return { add, remove };
}

/** Whether it has ended with no task, and how. A group must hear when that changes. */
function tasklessEnding(stored: StoredRequest | undefined): string | undefined {
  if (!stored) return 'deleted';
  if (stored.record.status === 'failed') return 'failed';
  return stored.record.message && 'message';
}

function bookkeeping(db: Database, key: string, before?: StoredRequest, after?: StoredRequest): Command[] {
  const keys = db.registry;
  const commands = [...pointers(keys, key, before).remove, ...pointers(keys, key, after).add];
  commands.push(...countChange(keys, before, after));
  if (!after) commands.push(['HDEL', keys.requestParts(), key]);
  if (after?.record.status === 'unknown') commands.push(['PUBLISH', keys.requestsUnknown(), 0]);
  if (after?.mustCancel) commands.push(['PUBLISH', keys.requestsToCancel(), 0]);
  const member = before?.terms.member;
  if (member !== undefined && tasklessEnding(before) !== tasklessEnding(after))
    commands.push(...dueCommands(db, keys.changedMembers(), member, 0));
  const hasFreedAPlace =
    (before?.record.status === 'pending' && after?.record.status !== 'pending') ||
    (before?.unrecorded && !after?.unrecorded);
  if (hasFreedAPlace) commands.push(['WAKE', keys.queuedAgents(), before.record.agent]);
  // Writing the same due time again would end the lease that its sender holds.
  if (before?.dueAt === after?.dueAt) return commands.filter(([, set]) => set !== keys.requestsDue());
  return [...commands, ...signalCommands(db, keys.requestsDue(), after?.dueAt ?? Infinity)];
}

/** Requests by `requestKey(agent, messageId)`. */
export class RequestStore extends Documents<StoredRequest> {
  readonly #keys = this.db.registry;

  constructor(db: Database) {
    super(db, db.registry.requests(), (key, before, after) => bookkeeping(db, key, before, after));
  }

  /** By messageId or by RPC id. */
  async find(agent: string, id: string): Promise<StoredRequest | undefined> {
    const direct = await this.get(requestKey(agent, id));
    if (direct) return direct;
    const key = await this.db.hget(this.#keys.rpcIds(), requestKey(agent, id));
    return key === null ? undefined : this.get(key);
  }

  /** The request that last tried to answer a question. */
  async answerTo(subject: string, questionId: string): Promise<StoredRequest | undefined> {
    const key = await this.db.hget(this.#keys.links(subject), answerLink(questionId));
    return key === null ? undefined : this.get(key);
  }

  /** What is written with a new attempt: its parts and, for a reply, its claim to the question. */
  beginning({ record }: StoredRequest, parts: Part[], earlierReply?: StoredRequest): Write {
    const { agent, messageId, taskId, inReplyTo } = record;
    const key = requestKey(agent, messageId);
    const commands: Command[] = [['HSET', this.#keys.requestParts(), key, JSON.stringify(parts)]];
    const guards: Guard[] = [];
    if (taskId !== undefined && inReplyTo !== undefined) {
      const links = this.#keys.links(taskSubject(agent, taskId));
      const earlierKey = earlierReply && keyOf(earlierReply.record);
      guards.push([links, answerLink(inReplyTo), earlierKey ?? null]);
      if (earlierKey) guards.push([this.#keys.requests(), earlierKey, JSON.stringify(earlierReply)]);
      commands.push(['HSET', links, answerLink(inReplyTo), key]);
    }
    return { guards, commands };
  }

  /** Makes a request the one that began a task. False if another has begun a task of this id. */
  async claimTask(subject: string, key: string): Promise<boolean> {
    const links = this.#keys.links(subject);
    // One after the other: a cluster's client can reorder the commands that it redirects in a failover.
    return this.db.use(
      async (redis) =>
        (await redis.hsetnx(links, ORIGIN_LINK, key)) === 1 || (await redis.hget(links, ORIGIN_LINK)) === key,
    );
  }

  /** Oldest first. */
  async ofTask(subject: string): Promise<StoredRequest[]> {
    const links = await this.db.use((redis) => redis.hgetall(this.#keys.links(subject)));
    const keys = Object.entries(links).flatMap(([field, key]) => (field === requestLink(key) ? [key] : []));
    return (await this.getMany(keys)).sort((a, b) => a.record.createdAt.localeCompare(b.record.createdAt));
  }

  async withParts({ record }: StoredRequest): Promise<SentRequest> {
    const parts = await this.db.hget(this.#keys.requestParts(), keyOf(record));
    return { ...record, parts: parseStored<Part[]>(parts) ?? [] };
  }

  /** The replies to a task that the agent answered with another task. */
  async continuationsOf(subject: string): Promise<StoredRequest[]> {
    const links = await this.db.use((redis) => redis.hgetall(this.#keys.links(subject)));
    const moved = Object.entries(links).flatMap(([field, key]) =>
      field.startsWith(answerLink('')) && !(requestLink(key) in links) ? [key] : [],
    );
    // The messageId of a reply that has been removed may have been used again.
    return (await this.getMany(moved)).filter(
      ({ record: { inReplyTo } }) => inReplyTo !== undefined && answerLink(inReplyTo) in links,
    );
  }

  /** With labels, it reads the smallest index that applies, so a page may be short. */
  async newest(
    agent: string,
    status: string | undefined,
    options: PageOptions,
    labels: [name: string, value: string][] = [],
  ): Promise<Page<StoredRequest>> {
    const indexes = [
      this.#keys.requestIndex(agent, status),
      ...labels.map((label) => this.#keys.requestLabel(...label)),
    ];
    const sizes =
      labels.length > 0
        ? await countCommon(
            this.db,
            this.#keys,
            indexes.map((index) => [index]),
          )
        : [0];
    const page = await this.page(indexes[sizes.indexOf(Math.min(...sizes))] as string, options);
    const matches = ({ record, terms }: StoredRequest): boolean =>
      record.agent === agent &&
      record.status === (status ?? record.status) &&
      hasAllLabels(terms.labels, labels);
    return { ...page, items: page.items.filter(matches) };
  }

  countsByAgent(): Promise<Map<string, RequestCounts>> {
    return countsByAgent(this.db);
  }

  /** From the indexes, at five commands for each agent. */
  async counts(agents: string[], labels: (readonly [string, string])[] = []): Promise<RequestCounts> {
    const statuses = ['queued', 'pending', UNRECORDED, 'failed', 'unknown'];
    const withLabels = labels.map(([name, value]) => this.#keys.requestLabel(name, value));
    const groups = statuses.flatMap((status) =>
      agents.map((agent) => [this.#keys.requestIndex(agent, status), ...withLabels]),
    );
    const counts = await countCommon(this.db, this.#keys, groups);
    const [queued = 0, pending = 0, unrecorded = 0, failed = 0, unknown = 0] = statuses.map((_, index) =>
      sum(counts.slice(index * agents.length, (index + 1) * agents.length)),
    );
    return { queued, pending: pending + unrecorded, failed, unknown };
  }

  /** The keys of those that were sent with all of these labels. */
  async withLabels(labels: (readonly [string, string])[]): Promise<string[]> {
    const sets = labels.map(([name, value]) => this.#keys.requestLabel(name, value));
    return (await this.db.use((redis) => redis.zinter(sets.length, sets))).map(idInEntry);
  }

  queuedAgents(): Promise<string[]> {
    return this.db.use((redis) => redis.zrange(this.#keys.queuedAgents(), 0, '-1'));
  }

  /** Has the agents' queues checked now, if they have any. */
  async wakeQueues(agents: Iterable<string>): Promise<void> {
    const commands = Array.from(agents, (agent) => ['WAKE', this.#keys.queuedAgents(), agent]);
    await this.db.write(this.#keys, commands);
  }

  async isQueueHeld(): Promise<boolean> {
    return (await this.db.hget(this.#keys.meta(), 'queueHeld')) === 'true';
  }

  async setQueueHeld(isHeld: boolean): Promise<void> {
    const queues = this.#keys.queuedAgents();
    await this.db.write(this.#keys, [
      ['HSET', this.#keys.meta(), 'queueHeld', String(isHeld)],
      ['ZUNIONSTORE', queues, 1, queues, 'WEIGHTS', 0],
      ['PUBLISH', queues, 0],
    ]);
  }

  async oldestQueued(agent: string): Promise<StoredRequest | undefined> {
    const index = this.#keys.requestIndex(agent, 'queued');
    for (;;) {
      const [entry] = await this.db.use((redis) => redis.zrange(index, 0, '0'));
      if (entry === undefined) return undefined;
      // It may have been withdrawn between the two reads.
      const key = idInEntry(entry);
      const stored = await this.get(key);
      if (stored) return stored;
      await this.db.write(this.#keys, [['ZREM', index, entry]], [[this.#keys.requests(), key, null]]);
    }
  }

  /** The queued requests that come after this one, oldest first. */
  async queuedAfter(
    agent: string,
    after: StoredRequest | undefined,
    limit: number,
  ): Promise<StoredRequest[]> {
    const index = this.#keys.requestIndex(agent, 'queued');
    const from = after ? `(${indexEntry(Date.parse(after.record.createdAt), keyOf(after.record))}` : '-';
    const entries = await this.db.use((redis) => redis.zrangebylex(index, from, '+', 'LIMIT', 0, limit));
    return this.getMany(entries.map(idInEntry));
  }

  /** How many calls to the agent are open. */
  countPending(agent: string): Promise<number> {
    return this.db.use((redis) => redis.zcard(this.#keys.requestIndex(agent, 'pending')));
  }
}
