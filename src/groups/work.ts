// The way of a group. The write that ends a member's request or task also lists that member as changed. A worker
// then notes how the member stands, which makes the group due. Another judges the group by its counts.
import pMap from 'p-map';
import {
  groupSubject,
  memberRef,
  readMemberRef,
  type Member,
  type StoredGroup,
} from '../redis/stores/groups.js';
import { latestTask } from '../requests/find.js';
import { note } from '../requests/ledger.js';
import { readOutcome } from '../requests/outcome.js';
import type { Runtime } from '../runtime.js';
import type { DueWork } from '../scheduling/due-work.js';
import { newArrival } from '../tasks/arrival.js';
import type { GroupRecord } from '../tasks/outcomes.js';
import { isFinal } from '../tasks/phase.js';
import { describeGroup, requestOfMember, requireGroup } from './read.js';
import { nextGroup, type GroupNews } from './rules.js';

const CANCELS_AT_ONCE = 50;

/** The only writer of a group that exists. Resolves to the group as it then stands, once Redis's replicas have that. */
function noteGroup(
  { store }: Runtime,
  { uid }: StoredGroup,
  news: GroupNews,
): Promise<StoredGroup | undefined> {
  const { db, groups } = store;
  return db.replicas.confirm(db.registry, () =>
    groups.update(uid, (group) => {
      const next = group && nextGroup(group, news, db.now());
      return next && { next };
    }),
  );
}

async function cancelMembers(runtime: Runtime, group: StoredGroup): Promise<void> {
  const cancelMember = async (member: Member, index: number): Promise<void> => {
    const record = await requestOfMember(runtime, member, memberRef(group.uid, index));
    if (!record) return;
    const latest =
      record.taskId === undefined ? undefined : await latestTask(runtime, member.agent, record.taskId);
    if (!latest?.head?.task || !isFinal(latest.head.task)) await note(runtime, member, { kind: 'cancel' });
  };
  await pMap(await runtime.store.groups.members(group.uid), cancelMember, { concurrency: CANCELS_AT_ONCE });
}

/** Saying it twice gives one event, since the arrival's id is the group's. */
async function tell({ store, intake }: Runtime, group: StoredGroup): Promise<void> {
  const { uid, agent, state, labels, traceparent } = group;
  const agents = [...new Set((await store.groups.members(group.uid)).map((member) => member.agent))];
  const event = { type: 'group.ended', group: { uid, state }, labels } as const;
  const arrival = newArrival(agent, 'inbox', {
    kind: 'announcement',
    subject: groupSubject(group),
    event,
    agents,
  });
  await intake.submit({ ...arrival, id: uid, traceparent, terms: { labels } });
}

async function judgeGroup(runtime: Runtime, uid: string): Promise<number> {
  const { groups } = runtime.store;
  let group = await groups.get(uid);
  if (group?.state === 'open')
    group = await noteGroup(runtime, group, { kind: 'counts', counts: await groups.counts(group.uid) });
  // The members come first, so that none leaves the queue after a handler has heard of the ending.
  if (group?.mustCancel) {
    await cancelMembers(runtime, group);
    group = await noteGroup(runtime, group, { kind: 'members-canceled' });
  }
  if (group?.mustTell) {
    await tell(runtime, group);
    await noteGroup(runtime, group, { kind: 'told' });
  }
  return (group?.state === 'open' ? group.deadlineAt : undefined) ?? Infinity;
}

async function judgeMember(runtime: Runtime, ref: string): Promise<number> {
  const { groups } = runtime.store;
  const place = readMemberRef(ref);
  const member = await groups.member(place.uid, place.index);
  if (!member) return Infinity;
  const record = await requestOfMember(runtime, member, ref);
  const state = record && (await readOutcome(runtime, record, { content: false })).state;
  if (state === undefined) await groups.noteMember(place, member, 'gone');
  else if (state === 'failed' || state === 'canceled')
    await groups.noteMember(place, member, 'not-completed');
  else await groups.noteMember(place, member, state === 'completed' ? state : 'open');
  return Infinity;
}

export function groupWork(runtime: Runtime): DueWork[] {
  const { db } = runtime.store;
  const failure = 'Cannot follow groups; trying again';
  return [
    {
      name: 'group-members',
      failure,
      sets: [db.registry, ...db.partitions].map((slot) => ({ slot, key: slot.changedMembers() })),
      concurrency: 200,
      run: (ref) => judgeMember(runtime, ref),
    },
    {
      name: 'groups',
      failure,
      sets: [{ slot: db.registry, key: db.registry.groupsDue() }],
      concurrency: 100,
      run: (uid) => judgeGroup(runtime, uid),
    },
  ];
}

/** Ends an open group as `canceled`. Whether it is open or not, its members that have not ended are canceled. */
export async function cancelGroup(runtime: Runtime, id: string): Promise<GroupRecord> {
  const group = await requireGroup(runtime, id);
  const canceled = (await noteGroup(runtime, group, { kind: 'cancel' })) ?? (await requireGroup(runtime, id));
  // A worker would do this too, but by then more of them might have left.
  await cancelMembers(runtime, group);
  runtime.heartbeat.expectWorker();
  return describeGroup(runtime, canceled);
}
