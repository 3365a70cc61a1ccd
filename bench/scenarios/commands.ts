// How much the inbox asks of Redis.
import { setTimeout as sleep } from 'node:timers/promises';
import { cleanUp, defer } from '../../test/support/cleanup.js';
import { API_TOKEN, post } from '../../test/support/inbox.js';
import { chunk, status } from '../../test/support/pushes.js';
import { quickStandIn } from '../../test/support/stand-in.js';
import { inLanes, until } from '../../test/support/until.js';
import { median, show } from '../figures.js';
import { clock, openConnections, send, statusUpdates } from '../load.js';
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

const QUEUES = 1100;
const QUEUE_SECONDS = 130;

/** Agents at their `maxOpenTasks`, each with a message queued, beside one that is free. It spans a recheck of them all. */
export async function queues() {
  const { inbox, ...rig } = await startOurs();
  const agent = await quickStandIn();
  await inLanes(QUEUES, async (index) => {
    const name = `full-${index}`;
    // Its task is not polled meanwhile, so only its queue is measured.
    await inbox.agents.set(name, { url: agent.url, maxOpenTasks: 1, pollAfterMs: 3_600_000 });
    await post(await inbox.webhooks.create(name, { scope: 'agent' }), status('open', 'working'));
    await until(() => inbox.tasks.get({ agent: name, taskId: 'open' }));
    await inbox.send(name, 'Hi', { queue: true });
  });
  await inbox.agents.set('free', { url: agent.url });
  await sleep(2000);
  const before = await rig.commands();
  const delays = [];
  for (const end = clock() + 1000 * QUEUE_SECONDS; clock() < end; await sleep(5000)) {
    const [startedAt, request] = [clock(), await inbox.send('free', 'Hi', { queue: true })];
    await until(async () => (await inbox.requests.get('free', request.messageId)).status === 'answered');
    delays.push(clock() - startedAt);
  }
  const figures = {
    waiting: (await inbox.counts()).requests.queued,
    'commands/s': ((await rig.commands()) - before) / QUEUE_SECONDS,
    'free agent, median ms': median(delays),
    'longest ms': Math.max(...delays),
  };
  show('Queues that wait', { [`${QUEUES} agents`]: figures });
  await cleanUp();
}

/** What a push costs when one subscriber wants it, alone and among others that want only other labels or events. */
export async function subscribers() {
  const rows = {};
  for (const count of [1, 100]) {
    const rig = await startOurs();
    for (let index = 1; index < count; index += 1) {
      const filter = index % 2 ? { labels: { customer: `c${index}` } } : { events: ['task.failed'] };
      await rig.inbox.subscribers.set(`other-${index}`, { url: 'http://127.0.0.1:1/', ...filter });
    }
    const connections = await openConnections(rig.webhook);
    const cpuUs = async () =>
      (await rig.worker()).cpuUs + (await rig.ingest()).cpuUs + (await rig.redisCpuUs());
    const measure = async (bodies, perSecond?) => {
      const before = [await rig.commands(), await cpuUs(), (await rig.worker()).handled];
      const { acks } = await send(connections, bodies, perSecond);
      await until(async () => (await rig.worker()).handled === before[2] + acks.length);
      return [(await rig.commands()) - before[0], (await cpuUs()) - before[1]].map(
        (all) => all / acks.length,
      );
    };
    await measure(statusUpdates(1, 500));
    const [slow, fast] = [await measure(statusUpdates(1, 20), 10), await measure(statusUpdates(1))];
    rows[`${count} subscribers`] = {
      'commands, 10/s': slow[0],
      'CPU µs, 10/s': slow[1],
      'commands, full speed': fast[0],
      'CPU µs, full speed': fast[1],
    };
    await cleanUp();
  }
  show('For each push, in ingest, the worker and Redis together', rows);
}
