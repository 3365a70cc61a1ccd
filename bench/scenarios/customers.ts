// What a customer's calls cost beside the tasks of others, and what its key adds.
import { cleanUp } from '../../test/support/cleanup.js';
import { API_TOKEN } from '../../test/support/inbox.js';
import { until } from '../../test/support/until.js';
import { median, show } from '../figures.js';
import { clock, openConnections, send, statusUpdates } from '../load.js';
import { startApi, startOurs } from '../receivers.js';

const OWN_TASKS = 200;
const CALLS = 300;

export async function customers() {
  const rig = await startOurs({ settings: { INBOX_PACK_AFTER_MS: '3600000' } });
  const { inbox, worker } = rig;
  const api = await startApi(rig, API_TOKEN);
  let stored = 0;
  const addTasks = async (customer, count) => {
    const webhook = await inbox.webhooks.create('bench', { scope: 'agent', labels: { customer } });
    await send(await openConnections(webhook), statusUpdates(count / 100, 100, 1));
    stored += count;
    await until(async () => (await worker()).handled >= stored, 300_000);
  };
  const costOf = async (path, token) => {
    const [times, before] = [[], await rig.commands()];
    for (let call = 0; call < CALLS; call += 1) {
      const startedAt = clock();
      const response = await fetch(api + path, { headers: { authorization: `Bearer ${token}` } });
      if (!response.ok) throw new Error(await response.text());
      await response.arrayBuffer();
      times.push(clock() - startedAt);
    }
    return { 'median ms': median(times), commands: ((await rig.commands()) - before) / CALLS };
  };

  await addTasks('acme', OWN_TASKS);
  const { token } = await inbox.keys.create({ name: 'acme', can: ['read'], labels: { customer: 'acme' } });
  const rows = {};
  for (const others of [1000, 100_000]) {
    await addTasks('others', others + OWN_TASKS - stored);
    for (const [name, path] of Object.entries({
      list: '/v1/tasks?content=false&state=completed',
      counts: '/v1/counts?',
    })) {
      await costOf(path, token);
      rows[`${name}, ${others} others`] = await costOf(path, token);
      rows[`${name}, ${others} others, root key`] = await costOf(`${path}&label=customer:acme`, API_TOKEN);
    }
  }
  show(`A customer with ${OWN_TASKS} tasks, over HTTP`, rows);
  await cleanUp();
}
