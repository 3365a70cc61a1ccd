import { expect, test } from '@jest/globals';
import { resultOf } from '../../../src/index.js';
import { all, post, startInbox } from '../../support/inbox.js';
import { said, snapshot, status } from '../../support/pushes.js';
import { dump, startRedis } from '../../support/redis.js';
import { fromAsync, until } from '../../support/until.js';

const sizeOf = (value) => JSON.stringify(value).length;

/** Each turn adds a message, an artifact and a question. */
function afterTurns(taskId, turns, state = 'input-required') {
  const names = Array.from({ length: turns }, (_, turn) => `turn-${turn}`);
  return snapshot(taskId, state, {
    second: 2 * turns + Number(state === 'completed'),
    text: `Question ${turns}`,
    history: names.map((name) => said(name.padEnd(300, '.'), name)),
    artifacts: Object.fromEntries(names.map((name) => [name, [name]])),
  });
}

async function sizesAfter(turns, redis) {
  await redis.client.flushall();
  const { inbox, api, push, webhook, events, stop } = await startInbox({ redis: redis.url });
  const fail = () => Promise.reject(new Error('No'));
  await inbox.subscribe('app', { 'task.input-required': fail }, { retry: { attempts: 1 } });
  const task = { agent: 'a', taskId: 't' };
  const feed = inbox.events.stream()[Symbol.asyncIterator]();
  await feed.next();
  for (let turn = 1; turn <= turns; turn += 1) await post(webhook, afterTurns('t', turn));
  await push(afterTurns('t', turns, 'completed'));

  const listed = await events('t');
  expect(listed.filter(({ type }) => type === 'task.input-required')).toHaveLength(turns);
  const fed = [];
  while (fed.length < listed.length) fed.push((await feed.next()).value.event);
  await feed.return();
  const deadLetters = () => all((cursor) => inbox.deadLetters.list({ cursor }));
  await until(async () => (await deadLetters()).length === turns);
  const overHttp = async (path) => (await api('get', `/v1/agents/a/tasks/t/${path}`).expect(200)).text.length;
  const sizes = {
    'tasks.events': sizeOf(listed),
    'tasks.stream': sizeOf(await fromAsync(inbox.tasks.stream(task))),
    'events.stream': sizeOf(fed),
    'deadLetters.list': sizeOf(await deadLetters()),
    'GET events': await overHttp('events?limit=1000'),
    "the console's timeline": await overHttp('events?limit=1000&content=false'),
    'GET stream': await overHttp('stream'),
    Redis: (await dump(redis.client)).length,
  };
  await stop();
  return sizes;
}

test('four times the turns take about four times the bytes, in every list and stream and in Redis', async () => {
  const redis = await startRedis();
  const [short, long] = [await sizesAfter(10, redis), await sizesAfter(40, redis)];
  const growth = Object.keys(short).map((name) => [name, long[name] / short[name]]);
  expect(growth.filter(([, factor]) => factor > 4.4)).toEqual([]);
});

test('a list has the whole task with the open question and the ending, and a handler has it with every question', async () => {
  const { inbox, push, events } = await startInbox();
  const contentOf = ({ task }) => [task.history.length, task.artifacts.length];
  const withTask = async () => (await events('t')).filter(({ task }) => task);
  await push(afterTurns('t', 1));
  await push(afterTurns('t', 2));
  expect((await withTask()).map(contentOf)).toEqual([
    [0, 0],
    [2, 2],
  ]);

  await push(status('t', 'completed', { second: 9 }));
  const [first, second, ending] = await withTask();
  expect(first.status.message.parts).toEqual([{ text: 'Question 1' }]);
  expect(second.task).toEqual({ ...ending.task, history: [], artifacts: [] });
  expect(resultOf(ending.task).text).toBe('turn-0\nturn-1');

  const handled = [];
  await inbox.subscribe('app', { 'task.input-required': (event) => handled.push(event) }, { from: 'start' });
  await until(() => handled.length === 2);
  expect(handled.map(({ task }) => task)).toEqual([ending.task, ending.task]);
});
