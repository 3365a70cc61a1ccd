import { setTimeout as sleep } from 'node:timers/promises';
import { cleanUp } from '../../test/support/cleanup.js';
import { post } from '../../test/support/inbox.js';
import { status } from '../../test/support/pushes.js';
import { inLanes, until } from '../../test/support/until.js';
import { startOurs } from '../receivers.js';

const TASKS = 10_000;

/** Two first pushes, up to 3 ms apart, to each of many fresh task-scoped webhooks. */
export async function race() {
  const { inbox } = await startOurs();
  await inLanes(TASKS, async (index) => {
    const webhook = await inbox.webhooks.create('bench');
    const second = sleep(index % 4).then(() => post(webhook, status(`t${index}`, 'completed')));
    await Promise.all([post(webhook, status(`t${index}`, 'working')), second]);
  });
  const verdicts = async () => (await inbox.agents.get('bench')).stats.pushes;
  await until(async () => Object.values(await verdicts()).reduce((sum, count) => sum + count) === 2 * TASKS);
  console.log(`\nVerdicts on the racing first pushes of ${TASKS} tasks:`, await verdicts());
  await cleanUp();
}
