import { randomUUID } from 'node:crypto';
import pMap from 'p-map';
import { z } from 'zod';
import { labelsSchema } from '../config/terms.js';
import { together } from '../redis/connection/database.js';
import { isPassing } from '../redis/connection/outage.js';
import { memberRef, type StoredGroup } from '../redis/stores/groups.js';
import { keyOf } from '../redis/stores/requests.js';
import { prepare, queueing, type Prepared } from '../requests/attempt.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { fingerprint, uniqueId } from '../support/ids.js';
import { lowerCased } from '../support/objects.js';
import { activeTraceparent, validTraceparent } from '../support/tracing.js';
import { idSchema, validate } from '../support/validate.js';
import type { GroupRecord } from '../tasks/outcomes.js';
import { groupOptionsSchema, type GroupMember, type GroupOptions } from './options.js';
import { describeGroup } from './read.js';

type Entry = [name: string, member: GroupMember];

/** As for a message, labels say whose a group is, so its credentials may be renewed between two tries. */
function printOf({
  members,
  until = 'all',
  cancelRest = false,
  deadlineMs,
  data,
  labels = {},
}: GroupOptions): string {
  const printOfMember = ({ traceparent: _traceparent, headers, ...member }: GroupMember): string => {
    const hasLabels = Object.keys({ ...labels, ...member.labels }).length > 0;
    return fingerprint(JSON.parse(JSON.stringify([member, hasLabels ? {} : lowerCased(headers)])));
  };
  const prints = Object.entries(members).map(([name, member]) => [name, printOfMember(member)]);
  const terms: unknown = JSON.parse(JSON.stringify({ until, cancelRest, deadlineMs, data, labels }));
  return fingerprint([Object.fromEntries(prints), terms]);
}

/** Puts a member's name into an error about it. */
function about(name: string): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof InboxError) || isPassing(error)) throw error;
    throw new InboxError(error.code, `${z.core.toDotPath(['members', name])}: ${error.message}`);
  };
}

async function prepareMembers(runtime: Runtime, group: StoredGroup, entries: Entry[]): Promise<Prepared[]> {
  // Requests of one instant leave in the order of their ids.
  const ids = entries.map(() => randomUUID()).sort();
  const seen = new Set<string>();
  const prepareMember = async (
    { agent, text, parts, ...own }: GroupMember,
    index: number,
  ): Promise<Prepared> => {
    const { messageId = ids[index] as string, traceparent = group.traceparent } = own;
    if (seen.has(keyOf({ agent, messageId })))
      throw new InboxError('invalid_input', "messageId: is another member's too");
    seen.add(keyOf({ agent, messageId }));
    const labels = validate(labelsSchema, { ...group.labels, ...own.labels }, 'labels');
    const options = { ...own, messageId, labels, traceparent, queue: true };
    const prepared = await prepare(runtime, agent, text ?? parts, options);
    if (own.messageId !== undefined && (await runtime.store.requests.get(keyOf({ agent, messageId }))))
      throw new InboxError('message_conflict', 'This messageId was already used for another message');
    return {
      ...prepared,
      terms: { ...prepared.terms, member: memberRef(group.uid, index) },
      groupId: group.id,
    };
  };
  return pMap(entries, ([name, member], index) => prepareMember(member, index).catch(about(name)), {
    concurrency: 100,
  });
}

/** False if the group, or a request with one of its messageIds, has been stored meanwhile. */
async function store(runtime: Runtime, group: StoredGroup, entries: Entry[]): Promise<boolean> {
  const { db, groups } = runtime.store;
  const prepared = await prepareMembers(runtime, group, entries);
  const members = prepared.map(({ agent, message: { messageId } }, index) => ({
    name: (entries[index] as Entry)[0],
    agent: agent.name,
    messageId,
  }));
  const requests = await Promise.all(prepared.map((each) => queueing(runtime, each)));
  const { commands, guards } = together([groups.creating(group, members), ...requests]);
  await runtime.intake.reserve(JSON.stringify(commands).length);
  runtime.heartbeat.expectWorker();
  return db.write(db.registry, commands, guards);
}

/** Stores a group and queues all its members, in one write. The same id with the same options is the same group. */
export async function createGroup(runtime: Runtime, id: string, given: GroupOptions): Promise<GroupRecord> {
  const { db, groups } = runtime.store;
  validate(idSchema, id, 'id');
  const options = validate(groupOptionsSchema, given);
  const { until = 'all', cancelRest = false, deadlineMs, data, labels = {} } = options;
  const entries = Object.entries(options.members);
  const content = printOf(options);
  for (;;) {
    const earlier = await groups.byId(id);
    if (earlier?.content === content) return describeGroup(runtime, earlier);
    if (earlier)
      throw new InboxError(
        'group_conflict',
        'This id was already used for a group with other members or options',
      );
    const createdAt = db.now();
    const group: StoredGroup = {
      id,
      uid: uniqueId(),
      content,
      agent: (entries[0] as Entry)[1].agent,
      size: entries.length,
      until,
      cancelRest,
      data,
      labels,
      traceparent: validTraceparent(options.traceparent) ?? activeTraceparent(),
      state: 'open',
      createdAt,
      deadlineAt: deadlineMs && createdAt + deadlineMs,
    };
    const isStored = await store(runtime, group, entries).catch(async (error: InboxError) => {
      // Another caller may just have made this very group, with the messageIds that are given.
      if (error.code === 'message_conflict' && (await groups.byId(id))) return false;
      throw error;
    });
    if (isStored) return describeGroup(runtime, group);
  }
}
