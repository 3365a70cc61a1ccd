// A group's states: open → completed | failed | overdue | canceled. It ends once, and never opens again.
import type { MemberCounts, StoredGroup } from '../redis/stores/groups.js';
import type { GroupState } from '../tasks/outcomes.js';

/** Something that has happened to a group. */
export type GroupNews =
  /** Its members stand so, at this time. */
  | { kind: 'counts'; counts: MemberCounts }
  | { kind: 'cancel' }
  /** What was left to do after its ending has been done. */
  | { kind: 'members-canceled' }
  | { kind: 'told' };

/** How the members decide the group. A member with a question or an unknown request has not ended. */
export function stateByMembers(
  { until, cancelRest, size }: Pick<StoredGroup, 'until' | 'cancelRest' | 'size'>,
  { ended, completed }: MemberCounts,
): GroupState {
  if (completed >= (until === 'all' ? size : 1)) return 'completed';
  const failsEarly = until === 'all' && cancelRest && ended > completed;
  return ended === size || failsEarly ? 'failed' : 'open';
}

function end(group: StoredGroup, state: GroupState, mustCancel: boolean, now: number): StoredGroup {
  return { ...group, state, endedAt: now, mustTell: true, mustCancel };
}

/** The rules for a group, as one pure function. Undefined if the news changes nothing. */
export function nextGroup(group: StoredGroup, news: GroupNews, now: number): StoredGroup | undefined {
  const isOpen = group.state === 'open';
  if (news.kind === 'told') return group.mustTell ? { ...group, mustTell: false } : undefined;
  if (news.kind === 'members-canceled') return group.mustCancel ? { ...group, mustCancel: false } : undefined;
  // A group that has ended keeps its state, but may still have members at work.
  if (news.kind === 'cancel')
    return isOpen ? end(group, 'canceled', true, now) : { ...group, mustCancel: true };
  if (!isOpen) return undefined;
  const state = stateByMembers(group, news.counts);
  const mustCancel = group.cancelRest && (state !== 'completed' || group.until === 'any');
  if (state !== 'open') return end(group, state, mustCancel, now);
  return now >= (group.deadlineAt ?? Infinity) ? end(group, 'overdue', mustCancel, now) : undefined;
}
