import pMap from 'p-map';
import { memberRef, type Member, type StoredGroup } from '../redis/stores/groups.js';
import { indexEntry } from '../redis/stores/indexes.js';
import { keyOf } from '../redis/stores/requests.js';
import { readOutcome } from '../requests/outcome.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { compact } from '../support/objects.js';
import { encodeCursor, MAX_PAGE_BYTES, type Page } from '../support/paging.js';
import { isoTime } from '../support/text.js';
import { idSchema, validate } from '../support/validate.js';
import type { InboxEvent } from '../tasks/events.js';
import { hasAllLabels, splitLabel } from '../tasks/head.js';
import { newOutcome, type GroupEnding, type GroupRecord, type Outcome } from '../tasks/outcomes.js';
import type { RequestRecord } from '../tasks/records.js';
import { groupFilterSchema, type GroupFilter } from './options.js';

/** Each may hold a whole result in memory. */
const AT_ONCE = 20;
/** A page of groups ends once it has this many members. */
const MEMBERS_PER_PAGE = 1000;

/** Undefined if it has been erased. Its messageId may be someone else's by now. */
export async function requestOfMember(
  { store }: Runtime,
  member: Member,
  ref: string,
): Promise<RequestRecord | undefined> {
  const stored = await store.requests.get(keyOf(member));
  return stored?.terms.member === ref ? stored.record : undefined;
}

async function outcomeOfMember(
  runtime: Runtime,
  member: Member,
  ref: string,
  content: boolean,
): Promise<Outcome> {
  const record = await requestOfMember(runtime, member, ref);
  if (!record)
    return newOutcome(member, { state: 'failed', code: 'not_found', reason: 'It has been erased' });
  return readOutcome(runtime, record, { content }).catch((error: InboxError) => {
    // One result that is lost for good must not keep the others from their reader.
    if (error.code !== 'archive_damaged') throw error;
    return newOutcome(member, {
      state: 'failed',
      code: error.code,
      reason: error.message,
      taskId: record.taskId,
    });
  });
}

export async function describeGroup(
  runtime: Runtime,
  group: StoredGroup,
  content = true,
): Promise<GroupRecord> {
  const { id, state, until, cancelRest, data, labels, createdAt, deadlineAt, endedAt } = group;
  const members = await pMap(
    await runtime.store.groups.members(group.uid),
    async (member, index) =>
      [member.name, await outcomeOfMember(runtime, member, memberRef(group.uid, index), content)] as const,
    { concurrency: AT_ONCE },
  );
  return compact({
    id,
    state,
    members: Object.fromEntries(members),
    until,
    cancelRest,
    data,
    labels,
    createdAt: isoTime(createdAt),
    deadlineAt: isoTime(deadlineAt),
    endedAt: isoTime(endedAt),
  });
}

export const noSuchGroup = (): InboxError => new InboxError('not_found', 'There is no such group');

export function findGroup({ store }: Runtime, id: string): Promise<StoredGroup | undefined> {
  return store.groups.byId(validate(idSchema, id, 'id'));
}

export async function requireGroup(runtime: Runtime, id: string): Promise<StoredGroup> {
  const group = await findGroup(runtime, id);
  if (!group) throw noSuchGroup();
  return group;
}

export async function listGroups(runtime: Runtime, given: GroupFilter = {}): Promise<Page<GroupRecord>> {
  const { state, label = [], content, ...options } = validate(groupFilterSchema, given);
  const labels = label.map(splitLabel);
  const page = await runtime.store.groups.newest({ state, labels }, options);
  const items: GroupRecord[] = [];
  let [members, bytes] = [0, 0];
  for (const group of page.items) {
    if (group.state !== (state ?? group.state) || !hasAllLabels(group.labels, labels)) continue;
    items.push(await describeGroup(runtime, group, content));
    members += group.size;
    bytes += JSON.stringify(items.at(-1)).length;
    if ((members >= MEMBERS_PER_PAGE || bytes > MAX_PAGE_BYTES) && group !== page.items.at(-1))
      return { items, nextCursor: encodeCursor(indexEntry(group.createdAt, group.uid)) };
  }
  return { items, nextCursor: page.nextCursor };
}

/** Puts its group into a `group.ended` event, and passes any other on. Undefined if that group has been erased. */
export async function withGroup(
  runtime: Runtime,
  event: InboxEvent | undefined,
  content = true,
): Promise<InboxEvent | undefined> {
  if (event?.type !== 'group.ended') return event;
  const ending = event.group as unknown as GroupEnding;
  const stored = await runtime.store.groups.get(ending.uid);
  if (!stored) return undefined;
  const group = await describeGroup(runtime, { ...stored, state: ending.state }, content);
  // A group that is erased between the two reads has no members.
  return Object.keys(group.members).length === 0 ? undefined : compact({ ...event, data: group.data, group });
}
