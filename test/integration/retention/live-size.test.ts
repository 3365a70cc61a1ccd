import { expect, test } from '@jest/globals';
import { post, startInbox } from '../../support/inbox.js';
import { artifact, chunk, snapshot, status, textsOf } from '../../support/pushes.js';
import { dump, startRedis } from '../../support/redis.js';
import { until } from '../../support/until.js';

test('content is stored once, whether it comes in chunks, grows in place, or is joined at the end', async () => {
  const { url, client } = await startRedis();
  const { inbox, push, task, events } = await startInbox({ redis: url });
  const delivered = [];
  await inbox.subscribe('app', { 'artifact.updated': (event) => void delivered.push(event) });
  const pieces = Array.from({ length: 20 }, (_, index) => `<${index}>`.padEnd(100, '.'));
  const versions = pieces.map((_, index) => pieces.slice(0, index + 1).join(''));

  for (const piece of pieces) await push(chunk('chunks', piece));
  await push(snapshot('chunks', 'completed', { artifacts: { out: [versions.at(-1)] } }));
  for (const version of versions) await push(artifact('grows', version));
  await push(status('grows', 'completed'));

  const stored = await dump(client);
  expect(pieces.map((_, index) => stored.split(`<${index}>`).length - 1)).toEqual(Array(20).fill(2));
  const textOfEach = (list) =>
    list
      .filter(({ taskId }) => taskId === 'grows')
      .flatMap(({ artifact: each }) => each?.parts[0].text ?? []);
  await until(() => delivered.length === 41);
  expect(textOfEach(delivered)).toEqual(versions);
  expect(textOfEach(await events('grows'))).toEqual([...versions, versions.at(-1)]);
  for (const taskId of ['chunks', 'grows'])
    expect(textsOf(await task(taskId))).toEqual({ out: versions.at(-1) });
});

test('a chunk moves the same bytes on a task with 5,000 artifacts as on one with 50', async () => {
  const { url, client } = await startRedis();
  const { push, task, webhook } = await startInbox({ redis: url });
  const written = async () => Number(/aof_current_size:(\d+)/.exec(await client.info('persistence'))[1]);
  const costs = [];
  for (const count of [50, 5000]) {
    const artifacts = Object.fromEntries(Array.from({ length: count }, (_, index) => [`a${index}`, ['x']]));
    await post(webhook, snapshot(`t${count}`, 'working', { artifacts }));
    await push(status(`t${count}`, 'working', { second: 1 }));
    const tries = [];
    for (let index = 0; index < 5; index += 1) {
      const before = await written();
      await push(chunk(`t${count}`, 'y', { artifactId: 'a7' }));
      tries.push((await written()) - before);
    }
    // Heartbeats are written too.
    costs.push(Math.min(...tries));
    expect(textsOf(await task(`t${count}`))).toEqual({
      ...Object.fromEntries(Object.keys(artifacts).map((id) => [id, 'x'])),
      a7: 'xyyyyy',
    });
  }
  expect(costs[1]).toBeLessThan(1.5 * costs[0]);
});
