import { expect, test } from '@jest/globals';
import { startInbox } from '../../support/inbox.js';
import { dump, startRedis } from '../../support/redis.js';
import { quickStandIn, rpcError } from '../../support/stand-in.js';
import { eventually, inLanes } from '../../support/until.js';

test('metrics, counts and the overview cost Redis the same with few agents and with many', async () => {
  const { url, client } = await startRedis();
  const { inbox, api } = await startInbox({ redis: url, roles: ['api'] });
  const commands = async () => Number(/total_commands_processed:(\d+)/.exec(await client.info('stats'))[1]);
  async function costOf(path) {
    let least = Infinity;
    // A heartbeat may fall within one of the reads.
    for (let read = 0; read < 3; read += 1) {
      const before = await commands();
      await api('get', path).expect(200);
      least = Math.min(least, (await commands()) - before);
    }
    return least;
  }
  const costs = async (...paths) => {
    const found = {};
    for (const path of paths) found[path] = await costOf(path);
    return found;
  };
  const agent = { url: (await quickStandIn()).url };
  const queueFor = (name) => inbox.send(name, 'Hi', { queue: true });
  await inbox.agents.set('first', agent);
  await queueFor('first');
  const paths = ['/metrics', '/v1/counts', '/v1/counts?label=a:b', '/v1/overview', '/v1/requests/unanswered'];
  const few = await costs(...paths);

  await inLanes(40, (index) => inbox.agents.set(`agent-${index}`, agent));
  expect(await costs(...paths)).toEqual(few);
  await inLanes(40, (index) => queueFor(`agent-${index}`));
  expect(few).toMatchObject(await costs('/metrics', '/v1/counts'));
  expect((await inbox.counts()).requests.queued).toBe(41);
});

test("the metrics follow each agent's requests, and nothing is left of the counts at the end", async () => {
  const { url, client } = await startRedis();
  const { inbox, api } = await startInbox({ redis: url });
  const agent = await quickStandIn();
  await inbox.agents.set('live', { url: agent.url });
  const expectGauges = (queued, pending, unknown) =>
    eventually(async () => {
      const { text } = await api('get', '/metrics');
      for (const [name, count] of Object.entries({ queued, pending, unknown })) {
        expect(text).toContain(`a2a_inbox_${name}_requests{agent="live"} ${count}\n`);
        expect(text).toContain(`a2a_inbox_${name}_requests{agent="a"} 0\n`);
      }
    });

  let release;
  const released = new Promise((resolve) => (release = resolve));
  const answer = agent.send;
  agent.send = (params) =>
    released.then(() => (params.message.messageId === 'm0' ? rpcError(-32_603, 'Oops') : answer(params)));
  await inbox.queue.hold();
  await inLanes(3, (index) => inbox.send('live', 'Hi', { queue: true, messageId: `m${index}` }));
  await expectGauges(3, 0, 0);
  await inbox.requests.delete('live', 'm2');
  await inbox.queue.release();
  await expectGauges(0, 2, 0);
  release();
  await expectGauges(0, 0, 1);
  expect(await dump(client)).toContain('request-counts');
  await inbox.requests.delete('live', 'm0');
  await expectGauges(0, 0, 0);
  expect(await dump(client)).not.toContain('request-counts');
});
