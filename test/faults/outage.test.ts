import { expect, test } from '@jest/globals';
import { API_TOKEN, connect, envFor, freshOptions, post, startInbox } from '../support/inbox.js';
import { spawnService } from '../support/processes.js';
import { status } from '../support/pushes.js';
import { startRedis } from '../support/redis.js';
import { eventually, until } from '../support/until.js';

/** A Redis that holds a webhook, and the way to start services on it. */
async function setUp() {
  const redis = await startRedis('--appendfsync', 'always');
  const options = await freshOptions({ redis: redis.url });
  const inbox = await connect({ ...options, publicUrl: 'http://127.0.0.1' });
  await inbox.agents.set('a');
  const { id, token } = await inbox.webhooks.create('a', { scope: 'agent' });

  async function start(ready = true) {
    const service = await spawnService({ env: envFor(options), ready });
    const get = (path) => fetch(service.url + path, { headers: { authorization: `Bearer ${API_TOKEN}` } });
    const push = (taskId) =>
      post({ url: `${service.url}/webhooks/${id}`, token }, status(taskId, 'completed'));
    const stateOf = async (taskId) => (await inbox.tasks.get({ agent: 'a', taskId }))?.state;
    return {
      service,
      async expectRefusing() {
        const refusal = await push('refused');
        expect(refusal).toMatchObject({ status: 503, body: { code: 'redis_unavailable' } });
        expect(refusal.headers.get('retry-after')).toBe('1');
        expect((await get('/readyz')).status).toBe(503);
        expect((await get('/healthz')).status).toBe(200);
        expect(await (await get('/metrics')).text()).toContain('a2a_inbox_redis_up 0');
      },
      acknowledge: (taskId) => until(async () => (await push(taskId)).status === 202),
      expectApplied: (taskId) => eventually(async () => expect(await stateOf(taskId)).toBe('completed')),
      expectReady: () => eventually(async () => expect((await get('/readyz')).status).toBe(200)),
    };
  }
  return { redis, start };
}

const OUTAGES = [
  ['killed', (redis) => redis.kill(), (redis) => redis.start()],
  ['frozen', (redis) => redis.signal('SIGSTOP'), (redis) => redis.signal('SIGCONT')],
];

test.each(OUTAGES)(
  'with Redis %s at boot, the service refuses pushes until it comes',
  async (_, fail, mend) => {
    const { redis, start } = await setUp();
    await fail(redis);
    const { expectRefusing, expectReady, acknowledge, expectApplied } = await start(false);
    await expectRefusing();

    await mend(redis);
    await expectReady();
    await acknowledge('after');
    await expectApplied('after');
  },
);

test.each(OUTAGES)(
  'with Redis %s later, it refuses pushes, loses none and recovers',
  async (_, fail, mend) => {
    const { redis, start } = await setUp();
    const { expectRefusing, expectReady, acknowledge, expectApplied } = await start();
    await acknowledge('before');
    await fail(redis);
    await expectRefusing();

    await mend(redis);
    await expectReady();
    await acknowledge('after');
    await expectApplied('before');
    await expectApplied('after');
  },
);

test.each(OUTAGES)(
  'SIGTERM ends the service cleanly while Redis is %s, since boot or later',
  async (_, fail) => {
    const { redis, start } = await setUp();
    const early = await start();
    await early.acknowledge('before');
    await fail(redis);
    const late = await start(false);

    for (const { service } of [early, late]) service.signal('SIGTERM');
    for (const { service } of [early, late]) {
      expect(await service.exited).toBe(0);
      expect(service.stderr).toBe('');
    }
  },
);

test.each([
  [
    'an eviction policy',
    ['--maxmemory-policy', 'allkeys-lru'],
    /allkeys-lru.*Set maxmemory-policy noeviction/,
  ],
  ['missing persistence', ['--appendonly', 'no'], /no append-only file.*Set appendonly yes/],
])('%s is reported at start', async (_, args, warning) => {
  const { logs } = await startInbox({ redis: (await startRedis(...args)).url });
  const warnings = () => logs.filter(({ level }) => level === 'warn').map(({ msg }) => msg);
  await eventually(() => expect(warnings()).toEqual([expect.stringMatching(warning)]));
});
