import { all } from '../../test/support/inbox.js';
import { judge } from './ledger.js';
import { AGENT } from './senders.js';

/** Holds what the senders wrote down against Redis and the handlers' notes. */
export async function audit(fleet, senders, outlasted?) {
  const { inbox } = fleet;
  const tasks = [];
  for (const [taskId, pushes] of senders.sent) {
    const task = { agent: AGENT, taskId };
    const record = await inbox.tasks.get(task);
    const events = record ? await all((cursor) => inbox.tasks.events(task, { cursor })) : [];
    tasks.push({ taskId, pushes, record, events });
  }
  return judge({ tasks, calls: fleet.calls().filter(({ agent }) => agent === AGENT), outlasted });
}
