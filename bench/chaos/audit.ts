import { all } from '../../test/support/inbox.js';
import { judge } from './ledger.js';
import { LIVE_AGENT } from './live-agent.js';
import { auditOrders } from './order-audit.js';
import { AGENT } from './senders.js';
import { STREAMING_AGENT } from './streaming-agent.js';
import { VENDOR } from './vendor.js';

export async function stored({ inbox }, agent, taskId) {
  const task = { agent, taskId };
  const record = await inbox.tasks.get(task);
  return {
    taskId,
    record,
    events: record ? await all((cursor) => inbox.tasks.events(task, { cursor })) : [],
  };
}

/** Holds what the senders wrote down, and what the agents hold, against Redis and the handlers' notes. */
export async function audit(fleet, senders, { live, streaming, vendor, customers, replay, ...known } = {}) {
  const tasks = [];
  for (const [taskId, pushes] of senders.sent)
    tasks.push({ ...(await stored(fleet, AGENT, taskId)), pushes, isReplayed: replay?.taskIds.has(taskId) });
  for (const [taskId, truth] of live?.tasks ?? [])
    tasks.push({ ...(await stored(fleet, LIVE_AGENT, taskId)), truth });
  const requests = [];
  for (const messageId of streaming?.queued ?? []) {
    const request = await fleet.inbox.requests.get(STREAMING_AGENT, messageId);
    const truth = streaming.tasks.get(messageId);
    requests.push({ messageId, status: request?.status, hasArrived: truth !== undefined });
    if (request?.taskId) tasks.push({ ...(await stored(fleet, STREAMING_AGENT, request.taskId)), truth });
  }
  for (const [taskId, truth] of vendor?.tasks ?? [])
    tasks.push({ ...(await stored(fleet, VENDOR, taskId)), truth });
  const orders = customers && (await auditOrders(fleet, vendor, customers));
  return judge({
    ...known,
    ...orders,
    tasks,
    requests: [...requests, ...(orders?.requests ?? [])],
    calls: fleet.calls().filter(({ agent }) => [AGENT, LIVE_AGENT, STREAMING_AGENT, VENDOR].includes(agent)),
    replayed: replay?.calls(),
    messageIds: [live, streaming, vendor].flatMap((agent) => agent?.messageIds ?? []),
  });
}
