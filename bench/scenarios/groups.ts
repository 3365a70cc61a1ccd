// What a member's ending costs, in small groups and in a large one.
import { cleanUp } from '../../test/support/cleanup.js';
import { post } from '../../test/support/inbox.js';
import { standIn, task03 } from '../../test/support/stand-in.js';
import { until } from '../../test/support/until.js';
import { show } from '../figures.js';
import { startOurs } from '../receivers.js';

const MEMBERS = 1000;
/** All but the last of every ten end, so that both layouts have the same endings and no group ends. */
const isEnding = (index) => index % 10 !== 9;

export async function groups() {
  const rows = {};
  for (const size of [10, MEMBERS]) {
    const { inbox, ...rig } = await startOurs();
    const ended = new Set();
    const current = (id) => task03(id, ended.has(id) ? 'completed' : 'working');
    const agent = await standIn({
      send: ({ message }) => current(message.messageId),
      get: ({ id }) => current(id),
    });
    await inbox.agents.set('vendor', { url: agent.url, pollAfterMs: 3_600_000, maxPollsPerSecond: 1000 });
    const webhook = await inbox.webhooks.create('vendor', { scope: 'agent' });
    for (let first = 0; first < MEMBERS; first += size) {
      const ids = Array.from({ length: size }, (_, index) => `m${first + index}`);
      const members = ids.map((messageId) => [messageId, { agent: 'vendor', text: 'Go', messageId }]);
      await inbox.groups.create(`g${first}`, { members: Object.fromEntries(members) });
    }
    await until(async () => {
      const { tasks, requests } = await inbox.counts();
      return tasks.open === MEMBERS && requests.pending === 0;
    });

    const totals = async () => [await rig.commands(), (await rig.worker()).cpuUs + (await rig.redisCpuUs())];
    const before = await totals();
    for (let index = 0; index < MEMBERS; index += 1) {
      if (!isEnding(index)) continue;
      ended.add(`m${index}`);
      await post(webhook, current(`m${index}`));
      await inbox.outcome({ agent: 'vendor', messageId: `m${index}` });
    }
    const [commands, cpuUs] = (await totals()).map((total, index) => (total - before[index]) / ended.size);
    rows[`groups of ${size}`] = { commands, 'CPU µs': cpuUs };
    await cleanUp();
  }
  show("For each member's ending, one at a time, in the worker and Redis together", rows);
}
