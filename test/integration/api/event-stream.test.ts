import { once } from 'node:events';
import { get } from 'node:http';
import { expect, test } from '@jest/globals';
import { TIMINGS } from '../../../src/scheduling/timings.js';
import { defer } from '../../support/cleanup.js';
import { shorten } from '../../support/clock.js';
import { API_TOKEN, post, startInbox } from '../../support/inbox.js';
import { artifact, status } from '../../support/pushes.js';
import { startRedis } from '../../support/redis.js';
import { until } from '../../support/until.js';

async function open(url, headers = {}) {
  const request = get(url, { headers: { authorization: `Bearer ${API_TOKEN}`, ...headers } }).on(
    'error',
    () => {},
  );
  defer(() => request.destroy());
  const [response] = await once(request, 'response');
  let text = '';
  response
    .setEncoding('utf8')
    .on('data', (chunk) => (text += chunk))
    .on('error', () => {});
  const frames = () =>
    text
      .split('\n\n')
      .slice(0, -1)
      .map((frame) => Object.fromEntries(frame.split('\n').map((line) => line.split(/: (.*)/, 2))));
  const events = () =>
    frames()
      .filter(({ id, data }) => id && data)
      .map(({ id, data }) => ({ cursor: id, ...JSON.parse(data) }));
  await until(() => frames().length > 0);
  return { response, frames, events, has: (count) => until(() => events().length >= count && events()) };
}

test('events arrive live and filtered, and resume after Last-Event-ID with none missed or repeated', async () => {
  const { url, push, api } = await startInbox();
  await push(status('old', 'working'));
  const [everything, one] = [
    await open(`${url}/v1/events`),
    await open(`${url}/v1/events?agent=a&taskId=t2`),
  ];
  const ids = ['t1', 't2', 't3', 't4', 't5', 't6'];
  for (const id of ids) await push(status(id, 'completed', { text: 'two\n\ndata: lines' }));

  const live = await everything.has(6);
  expect(live.map(({ task }) => task.taskId).sort()).toEqual(ids);
  expect(await one.has(1)).toMatchObject([{ type: 'task.completed', taskId: 't2' }]);
  const resumed = await open(`${url}/v1/events`, { 'last-event-id': live[2].cursor });
  expect((await resumed.has(3)).map(({ id }) => id).sort()).toEqual(
    live
      .slice(3)
      .map(({ id }) => id)
      .sort(),
  );
  await api('get', '/v1/events')
    .set('last-event-id', 'nonsense')
    .expect(400, /Last-Event-ID/);
});

test('a reader whose place has left the stream is told of the gap', async () => {
  const redis = await startRedis();
  const { url, push, options } = await startInbox({ redis: redis.url, partitions: 1 });
  const first = await open(`${url}/v1/events`);
  for (const id of ['x', 'y', 'z']) await push(status(id, 'working'));
  const [{ cursor }] = await first.has(3);
  await redis.client.xtrim(`${options.keyPrefix}:{p0}:feed`, 'MAXLEN', 1);

  const late = await open(`${url}/v1/events`, { 'last-event-id': cursor });
  expect(await late.has(1)).toMatchObject([{ taskId: 'z' }]);
  expect(late.frames()[1].event).toBe('gap');
});

test('a reader that stops reading is dropped, not buffered for', async () => {
  shorten(TIMINGS.readers, 'slowTimeoutMs', 2000);
  const { url, webhook, logs } = await startInbox();
  const slow = await open(`${url}/v1/events`);
  slow.response.pause();
  for (let index = 0; index < 20; index += 1) await post(webhook, artifact(`t${index}`, 'x'.repeat(1 << 20)));
  await until(() => logs.some(({ msg }) => msg === 'Dropped a slow reader of the event stream'));
  await until(() => slow.response.resume().destroyed);
  expect(slow.events().length).toBeLessThan(20);
});
