// Reads what has become of the customers' orders, for the ledger.
import type { GroupRecord, RequestRecord } from '../../src/index.js';
import { messageOf } from '../../src/support/text.js';
import { sha256, sha256OfStream } from '../../test/support/files.js';
import { all } from '../../test/support/inbox.js';
import type { Access, Customers } from './customers.js';
import type { Fleet } from './fleet.js';
import type { AuditedGroup } from './group-ledger.js';
import { bytesOf, VENDOR, type Job, type Vendor } from './vendor.js';

interface AuditedFile {
  taskId: string;
  sha256: string;
  /** The SHA-256 of what the inbox gives, or why it gives nothing. */
  read: string;
  isArchived: boolean;
}

interface AuditedOrders {
  requests: { messageId: string; status?: string; hasArrived: boolean; isWithdrawn: boolean }[];
  groups: AuditedGroup[];
  files: AuditedFile[];
  access: Access;
}

/** A key's messageIds are stored with a prefix. */
const jobIdOf = (messageId: string): string => messageId.slice(messageId.indexOf('.') + 1);

const groupsIn = ({ inbox }: Fleet, state?: 'open'): Promise<GroupRecord[]> =>
  all((cursor?: string) => inbox.groups.list({ state, content: false, cursor }));

/**
 * Resolves to whether all groups have ended. A member whose sender died before it left is `unknown`, and holds its group
 * open until an operator sends it again. That is safe only once no process is frozen with the message in hand.
 */
export async function resendLostMembers(fleet: Fleet, vendor: Vendor): Promise<boolean> {
  const open = await groupsIn(fleet, 'open');
  for (const { state, messageId } of open.flatMap(({ members }) => Object.values(members)))
    if (state === 'unknown' && !vendor.tasks.has(jobIdOf(messageId)))
      await fleet.inbox.requests.resend(VENDOR, messageId);
  return open.length === 0;
}

async function auditFile({ inbox }: Fleet, job: Job): Promise<AuditedFile> {
  const task = { agent: VENDOR, taskId: job.id };
  const read = await inbox.tasks
    .file(task, 0)
    .then((file) => (file ? sha256OfStream(file) : 'no file'))
    .catch(messageOf);
  const parts = (await inbox.tasks.get(task))?.artifacts.flatMap((artifact) => artifact.parts) ?? [];
  return {
    taskId: job.id,
    sha256: sha256(bytesOf(job)),
    read,
    isArchived: parts.some(({ stored }) => stored),
  };
}

export async function auditOrders(
  fleet: Fleet,
  vendor: Vendor,
  { orders, access }: Customers,
): Promise<AuditedOrders> {
  const listed: RequestRecord[] = await all((cursor?: string) =>
    fleet.inbox.requests.list(VENDOR, { cursor }),
  );
  const requestOf = new Map(listed.map((request) => [jobIdOf(request.messageId), request]));
  const groupOf = new Map((await groupsIn(fleet)).map((group) => [group.data, group]));
  const audited: AuditedOrders = { requests: [], groups: [], files: [], access };
  for (const { name, jobs, group } of orders) {
    for (const job of jobs) {
      const { messageId = job.id, status, error } = requestOf.get(job.id) ?? {};
      const hasArrived = vendor.tasks.has(job.id);
      const isWithdrawn = group?.cancelRest === true && error?.code === 'request_canceled';
      audited.requests.push({ messageId, status, hasArrived, isWithdrawn });
      if (job.file && hasArrived) audited.files.push(await auditFile(fleet, job));
    }
    if (!group) continue;
    const stored = groupOf.get(name);
    const members = jobs.map(({ id }) => ({
      outcome: stored?.members[id]?.state,
      atAgent: vendor.tasks.get(id)?.status.state,
    }));
    audited.groups.push({ name, jobs, group, state: stored?.state, members });
  }
  return audited;
}
