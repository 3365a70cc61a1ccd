import { writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { tempFolder } from '../../support/cleanup.js';
import { connect, envFor, post, withAgent } from '../../support/inbox.js';
import { spawnService } from '../../support/processes.js';
import { status, textsOf } from '../../support/pushes.js';
import { startRedis } from '../../support/redis.js';
import { standIn, task03 } from '../../support/stand-in.js';
import { eventually, inLanes, until } from '../../support/until.js';

const NEVER_MS = 3_600_000;
const finished = ({ id }) => task03(id, 'completed', { texts: ['result'] });

async function setUp(get, config, options?) {
  const service = await withAgent(await standIn({ get }), { pollAfterMs: NEVER_MS, ...config }, options);
  const results = new Map();
  await service.inbox.subscribe('app', {
    'task.completed': ({ task }) => results.set(task.taskId, textsOf(task).out),
  });
  return { ...service, results, webhook: await service.inbox.webhooks.create('live', { scope: 'agent' }) };
}

test('ends that wait long for their turn to be confirmed all come with their result', async () => {
  const { webhook, results } = await setUp(finished, { maxPollsPerSecond: 12 }, { speed: 4 });
  await inLanes(56, (index) => post(webhook, status(`t${index}`, 'completed')));
  await until(() => results.size === 56);
  expect(new Set(results.values())).toEqual(new Set(['result']));
});

test('a confirmation goes before routine polls that were due earlier', async () => {
  const get = ({ id }) => (id === 'ending' ? finished({ id }) : task03(id, 'working'));
  const { webhook, results, agent, push } = await setUp(get, { maxPollsPerSecond: 5, pollAfterMs: 1 });
  await inLanes(100, (index) => push(status(`t${index}`, 'working'), webhook));
  await push(status('ending', 'completed'), webhook);
  const before = agent.calls.length;
  await until(() => results.size === 1);
  expect(agent.calls.findIndex(({ params }) => params.id === 'ending') - before).toBeLessThan(10);
});

test('a worker whose clock is ahead still waits for confirmations', async () => {
  const { webhook, results, options, inbox, agent } = await setUp(
    finished,
    { maxPollsPerSecond: 0.01 },
    { roles: ['ingest'] },
  );
  const first = await connect(options);
  await first.startWorkers();
  await inLanes(20, (index) => post(webhook, status(`t${index}`, 'completed')));
  await until(async () => (await inbox.tasks.list()).items.length === 20);
  await first.close();

  const clock = `${tempFolder()}/clock.mjs`;
  writeFileSync(
    clock,
    `const { now } = Date; Date.now = () => now() + 3_600_000;
    Object.defineProperty(performance, 'timeOrigin', { value: performance.timeOrigin + 3_600_000 });`,
  );
  await inbox.agents.set('live', { url: agent.url, maxPollsPerSecond: 5 });
  await spawnService({
    args: ['--role', 'worker'],
    env: { ...envFor(options), NODE_OPTIONS: `--import ${clock}` },
  });
  await until(() => results.size === 20);
  expect(new Set(results.values())).toEqual(new Set(['result']));
});

test('with sweep after sweep, every task gets its turn', async () => {
  const get = ({ id }) => (id.startsWith('z') ? finished({ id }) : task03(id, 'working'));
  const { webhook, results, push, runtime } = await setUp(get, { maxPollsPerSecond: 20 });
  await inLanes(65, (index) => push(status(`${index < 60 ? 'a' : 'z'}${index}`, 'working'), webhook));
  await until(async () => (await runtime.store.queues.addSweep({}), results.size === 5));
  expect([...results.keys()].sort()).toEqual(['z60', 'z61', 'z62', 'z63', 'z64']);
});

test('polls that find nothing store nothing', async () => {
  const { url, client } = await startRedis();
  const { webhook, agent, push } = await setUp(
    ({ id }) => task03(id, 'working'),
    { pollAfterMs: 1 },
    { redis: url },
  );
  await push(status('t', 'working'), webhook);
  await until(() => agent.calls.length >= 12);
  const [seen] = await client.keys('*:seen:*');
  await eventually(async () => expect(await client.scard(seen)).toBe(1), 0);
});
