// How much the inbox asks of Redis.
import { setTimeout as sleep } from 'node:timers/promises';
import { cleanUp, defer } from '../../test/support/cleanup.js';
import { API_TOKEN, post } from '../../test/support/inbox.js';
import { chunk, status } from '../../test/support/pushes.js';
import { inLanes, until } from '../../test/support/until.js';
import { show } from '../figures.js';
import { startApi, startOurs } from '../receivers.js';

const READERS = 500;
const PUSHES = 200;
const SETTLE_MS = 20_000;
const IDLE_SECONDS = 60;

/** Three processes and a subscriber, as under Compose, with tasks that wait for input. */
export async function idle() {
  const rig = await startOurs();
  await startApi(rig, API_TOKEN);
  await inLanes(100, (index) => post(rig.webhook, status(`t${index}`, 'input-required')));
  await rig.inbox.close();
  await sleep(SETTLE_MS);
  await rig.redis.config('RESETSTAT');
  await sleep(1000 * IDLE_SECONDS);
  const perSecond = (await rig.commands()) / IDLE_SECONDS;
  const calls = [...(await rig.redis.info('commandstats')).matchAll(/cmdstat_(.+):calls=(\d+)/g)];
  show('An idle inbox', { 'ingest, api and worker': { 'commands/s': perSecond } });
  console.log(`In ${IDLE_SECONDS} s: ${calls.map(([, name, count]) => `${count} ${name}`).join(', ')}`);
  await cleanUp();
}

/** Pushes one at a time, while streams about other tasks are open. */
export async function readers() {
  const rig = await startOurs();
  const api = await startApi(rig, API_TOKEN);
  await inLanes(READERS, (index) => post(rig.webhook, status(`silent-${index}`, 'working')));
  await until(async () => (await rig.worker()).handled === READERS);

  const rows = {};
  for (const [name, pathOf] of Object.entries({
    'no readers': undefined,
    [`${READERS} of /v1/events`]: (taskId) => `/v1/events?agent=bench&taskId=${taskId}`,
    [`${READERS} of :task/stream`]: (taskId) => `/v1/agents/bench/tasks/${taskId}/stream`,
  })) {
    const leaving = new AbortController();
    defer(() => leaving.abort());
    const init = { headers: { authorization: `Bearer ${API_TOKEN}` }, signal: leaving.signal };
    const open = await inLanes(pathOf ? READERS : 0, (index) => fetch(api + pathOf(`silent-${index}`), init));
    await sleep(1000);
    const before = await rig.commands();
    for (let index = 0; index < PUSHES; index += 1) {
      await post(rig.webhook, chunk('busy', `${name} ${index}`));
      await sleep(100);
    }
    const commands = (await rig.commands()) - before;
    rows[name] = { open: open.filter(({ ok }) => ok).length, 'commands/push': commands / PUSHES };
    leaving.abort();
  }
  show('Ten pushes a second, with all else that Redis runs meanwhile', rows);
  await cleanUp();
}
