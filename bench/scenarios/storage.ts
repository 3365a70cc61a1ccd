// What one ended task takes in Redis, before and after it is packed.
import { readFileSync } from 'node:fs';
import { cleanUp } from '../../test/support/cleanup.js';
import { ROOT } from '../../test/support/processes.js';
import { chunk, snapshot, status } from '../../test/support/pushes.js';
import { until } from '../../test/support/until.js';
import { show } from '../figures.js';
import { openConnection } from '../load.js';
import { startOurs } from '../receivers.js';

const PUSHES = 500;
const PIECE = 40;

/** Real prose, since repeated letters would compress far too well. */
const prose = ['handlers', 'conversations', 'failures']
  .map((page) => readFileSync(`${ROOT}docs/${page}.md`, 'utf8').replace(/[^\w.,`()]+/g, ' '))
  .join('');

const SHAPES = {
  '500 chunks': (taskId, index) =>
    chunk(taskId, prose.slice(index * PIECE, (index + 1) * PIECE), { append: index > 0 }),
  'one growing part': (taskId, index) =>
    snapshot(taskId, 'working', { artifacts: { out: [prose.slice(0, (index + 1) * PIECE)] } }),
};

export async function storage() {
  const { inbox, webhook, redis } = await startOurs({ INBOX_PACK_AFTER_MS: '3000' });
  const post = await openConnection(webhook);
  const rows = {};
  for (const [name, pushOf] of Object.entries(SHAPES)) {
    const taskId = crypto.randomUUID();
    const keys = () => redis.keys(`*${taskId}*`);
    const kilobytes = async () =>
      (await Promise.all((await keys()).map((key) => redis.memory('USAGE', key, 'SAMPLES', 0)))).reduce(
        (sum, size) => sum + size,
      ) / 1000;
    for (let index = 0; index < PUSHES; index += 1) await post(JSON.stringify(pushOf(taskId, index)));
    await post(JSON.stringify(status(taskId, 'completed')));
    await until(() => inbox.waitFor({ agent: 'bench', taskId }));
    const live = await kilobytes();
    await until(async () => (await keys()).length === 1);
    rows[name] = { 'live kB': live, 'packed kB': await kilobytes() };
  }
  show('One task with a result of 20 kB', rows);
  await cleanUp();
}
