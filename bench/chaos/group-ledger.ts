// The verdict on groups. It has its own copy of their rules, since it must not take the inbox's word.
import { groupBy } from '../../src/support/objects.js';
import type { Order } from './orders.js';

export interface AuditedGroup extends Required<Order> {
  /** As the inbox has it at the end. */
  state?: string;
  /** Each member's outcome in the inbox, and its task's state at the agent, if the agent got it. */
  members: { outcome?: string; atAgent?: string }[];
}

interface Call {
  step: string;
  id: string;
  group?: { name: string; state: string; members: string[] };
}

function impliedBy(members: string[], { until, cancelRest }: AuditedGroup['group']): string {
  const completed = members.filter((state) => state === 'completed').length;
  const others = members.filter((state) => state === 'failed' || state === 'canceled').length;
  if (completed >= (until === 'all' ? members.length : 1)) return 'completed';
  return completed + others === members.length || (until === 'all' && cancelRest && others > 0)
    ? 'failed'
    : 'open';
}

function isFineMember({ outcome, atAgent }: AuditedGroup['members'][number], cancelRest: boolean): boolean {
  // A group can end without a member that a crash left unknown. `neverSent` checks that the application was told of it.
  if (atAgent === undefined) return outcome === 'unknown' || (cancelRest && outcome === 'canceled');
  return outcome === atAgent && (cancelRest || atAgent !== 'canceled');
}

function problemsOf({ jobs, group, state, members }: AuditedGroup, calls: Call[]): (string | false)[] {
  const wanted = impliedBy(
    jobs.map(({ ends }) => ends),
    group,
  );
  const ids = new Set(calls.map(({ id }) => id));
  const heard = calls.flatMap((call) => call.group ?? []);
  return [
    state !== wanted && `is ${state}, not ${wanted}`,
    ids.size > 1 && `has ${ids.size} ids for its ending`,
    !calls.some(({ step }) => step === 'done') && 'its ending was never delivered',
    heard.some((each) => each.state !== wanted) && `a handler heard of another state than ${wanted}`,
    heard.some((each) => impliedBy(each.members, group) !== wanted) && 'ended before its members did',
    ...members.map(
      (member, index) =>
        !isFineMember(member, group.cancelRest) &&
        `member ${index} is ${member.outcome}, and ${member.atAgent ?? 'absent'} at its agent`,
    ),
  ];
}

export function groupProblems(groups: AuditedGroup[], calls: Call[]): string[] {
  const callsOf = groupBy(
    calls.filter(({ group }) => group),
    ({ group }) => group?.name,
  );
  return groups.flatMap((group) =>
    problemsOf(group, callsOf.get(group.name) ?? []).flatMap((what) =>
      what ? `${group.name}: ${what}` : [],
    ),
  );
}
