import { expect, test } from '@jest/globals';
import { read } from '../support/docs.js';
import { startInbox } from '../support/inbox.js';
import { status } from '../support/pushes.js';
import { startCluster, startServer } from '../support/topologies.js';
import { until } from '../support/until.js';

const oldest = { path: process.env.OLDEST_REDIS_PATH };
const withOldest = oldest.path || process.env.CI ? test : test.skip;

async function expectAclToWork(topology) {
  const rules = /ACL SETUSER (.*)/.exec(read('docs/scaling.md'))[1].split(' ');
  for (const { client } of topology.nodes ?? [topology]) {
    await client.acl('SETUSER', ...rules);
    expect(String(await client.acl('LIST'))).toMatch(/user inbox on [^,]*&a2a:\*/);
  }
  const redis = topology.url.replace('://', '://inbox:password@');
  const { inbox, push, logs } = await startInbox({ redis, keyPrefix: 'a2a' });
  const events = [];
  await inbox.subscribe('app', { '*': (event) => events.push(event) });
  await push(status('t', 'completed'));
  await until(() => events.length === 1);
  expect(logs.filter(({ level }) => level === 'warn' || level === 'error')).toEqual([]);
}

withOldest.each([
  ['server', startServer],
  ['cluster', startCluster],
])('the documented ACL works on a %s of Redis 6.2', async (_, start) =>
  expectAclToWork(await start({ binary: oldest })),
);

test('the documented ACL works on a cluster of the present Redis', async () =>
  expectAclToWork(await startCluster()));

withOldest('on Redis 6.2, an error of our scripts keeps its text', async () => {
  const { url, client } = await startServer({ binary: oldest });
  expect(await client.info()).toContain('redis_version:6.2');
  const { inbox, runtime, push } = await startInbox({ redis: url });
  await push(status('t', 'working'));
  await client.set(runtime.store.db.partitionFor('a:t').seen('a:t'), 'text');
  await client.set(runtime.store.db.partitionFor('a:t').retained(), 'text');
  await expect(inbox.tasks.delete({ agent: 'a', taskId: 't' })).rejects.toThrow(/damaged.*holds a string/);
});
