import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, test } from '@jest/globals';
import { defer } from '../../support/cleanup.js';
import { post, startInbox } from '../../support/inbox.js';
import { artifact, status } from '../../support/pushes.js';
import { startRedis } from '../../support/redis.js';
import { until } from '../../support/until.js';

/** The URL of a way to a Redis on which `INFO` has no `maxmemory`. */
async function withoutField({ port }) {
  const server = createServer((near) => {
    const far = connect({ port, host: '127.0.0.1' });
    near.pipe(far).setEncoding('latin1');
    far.on('data', (text) => near.write(text.replaceAll('\nmaxmemory:', '\nsomething:'), 'latin1'));
    for (const socket of [near, far])
      socket.on('error', () => {}).on('close', () => (near.destroy(), far.destroy()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => void server.close());
  return `redis://127.0.0.1:${server.address().port}`;
}

test('if INFO names no maxmemory, the guard takes it from CONFIG', async () => {
  const redis = await startRedis('--maxmemory', '16mb');
  const { webhook, push } = await startInbox({ redis: await withoutField(redis) });
  expect(await post(webhook, artifact('t', 'x'.repeat(4 << 20)))).toMatchObject({
    body: { code: 'overloaded' },
  });
  expect((await push(status('t', 'working'))).verdict).toBe('applied');
});

test('if CONFIG is off too, the log says that there is no guard', async () => {
  const redis = await startRedis('--rename-command', 'CONFIG', '');
  const { logs, push } = await startInbox({ redis: await withoutField(redis) });
  await until(() =>
    logs.some(({ level, msg }) => level === 'warn' && msg.includes('cannot keep it from filling up')),
  );
  expect((await push(status('t', 'working'))).verdict).toBe('applied');
});

test('a large change to a task passes the guard', async () => {
  const redis = await startRedis();
  const { inbox, push, runtime } = await startInbox({ redis: redis.url });
  await push(status('t', 'working'));
  const used = Number(/used_memory:(\d+)/.exec(await redis.client.info('memory'))[1]);
  await redis.client.config('SET', 'maxmemory', Math.round(used / 0.77));
  await until(async () => !(await runtime.intake.hasRoom(20_000)));
  await expect(
    inbox.tasks.update({ agent: 'a', taskId: 't' }, { data: 'x'.repeat(30_000) }),
  ).rejects.toMatchObject({
    code: 'overloaded',
  });
});
