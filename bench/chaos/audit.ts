import { all } from '../../test/support/inbox.js';
import { judge } from './ledger.js';
import { LIVE_AGENT } from './live-agent.js';
import { AGENT } from './senders.js';

async function stored({ inbox }, agent, taskId) {
  const task = { agent, taskId };
  const record = await inbox.tasks.get(task);
  return {
    taskId,
    record,
    events: record ? await all((cursor) => inbox.tasks.events(task, { cursor })) : [],
  };
}

/** Holds what the senders wrote down, and what the live agent holds, against Redis and the handlers' notes. */
export async function audit(fleet, senders, outlasted?, live?) {
  const tasks = [];
  for (const [taskId, pushes] of senders.sent)
    tasks.push({ ...(await stored(fleet, AGENT, taskId)), pushes });
  for (const [taskId, truth] of live?.tasks ?? [])
    tasks.push({ ...(await stored(fleet, LIVE_AGENT, taskId)), truth });
  const calls = fleet.calls().filter(({ agent }) => agent === AGENT || agent === LIVE_AGENT);
  return judge({ tasks, calls, outlasted, messageIds: live?.messageIds });
}
