import { pathToFileURL } from 'node:url';
import { expect, jest, test } from '@jest/globals';
import { CACHE } from '../../frameworks/install.js';
import { record } from '../../support/http.js';
import { API_TOKEN, apiAt, connect, envFor, freshOptions } from '../../support/inbox.js';
import { bookFlight, startFakeAgent } from '../../support/kit.js';
import { ROOT, run, spawnService } from '../../support/processes.js';
import { startRedis } from '../../support/redis.js';

const FOLDER = `${ROOT}test/examples`;
const { FUZZ_SEED = '1', FUZZ_RUNS = '1' } = process.env;
const labels = { customer: 'acme' };

const script = (task) => (task.text === 'ask' ? bookFlight(task) : [{ raw: 'AAEC', filename: 'a.bin' }]);

/** One of each thing that a path can name, by the segment that comes before its id. */
async function makeThings(inbox, name, agent, endpoint) {
  await inbox.agents.set(name, { url: agent.url });
  await inbox.subscribers.set(name, { url: endpoint.url });
  const task = await inbox.waitFor(await inbox.send(name, 'Go', { messageId: name, labels }));
  await inbox.groups.create(name, { members: { only: { agent: name, text: 'Go' } }, labels });
  const webhook = await inbox.webhooks.create(name, { scope: 'agent' });
  const key = await inbox.keys.create({ name, can: ['read', 'send', 'reply', 'cancel', 'admin'], labels });
  const named = { agents: name, subscribers: name, requests: name, groups: name, files: '0' };
  return {
    ids: { ...named, tasks: task.taskId, contexts: task.contextId, webhooks: webhook.id, keys: key.id },
    tokens: { root: API_TOKEN, customer: key.token, webhook: webhook.token },
  };
}

test('Schemathesis gets no 500, no hang and no answer that the OpenAPI document does not describe', async () => {
  // The agent's SDK warns of each made-up task that a message refers to.
  jest.spyOn(console, 'warn').mockReturnValue();
  const [redis, agent, endpoint] = await Promise.all([startRedis(), startFakeAgent(script), record()]);
  const options = await freshOptions({ redis: redis.url });
  const service = await spawnService({
    env: {
      ...envFor(options),
      HOST: '127.0.0.1',
      NODE_OPTIONS: `--import=${pathToFileURL(`${FOLDER}/only-own-ports.js`)}`,
      OWN_PORTS: [redis.port, new URL(agent.url).port, endpoint.port].join(),
    },
  });
  const api = apiAt(service.url);
  // The guard holds: the inbox cannot reach a server of this test's that is not on its list.
  const stranger = await record();
  await api('put', '/v1/agents/stranger', { url: stranger.url }).expect(200);
  await api('post', '/v1/agents/stranger/messages', { text: 'Go' }).expect(502);
  await api('delete', '/v1/agents/stranger').expect(204);
  expect(stranger.requests).toEqual([]);

  const inbox = await connect({ ...options, publicUrl: service.url });
  const kept = await makeThings(inbox, 'kept', agent, endpoint);
  const spare = await makeThings(inbox, 'spare', agent, endpoint);
  const world = {
    kept: kept.ids,
    spare: spare.ids,
    tokens: kept.tokens,
    asking: (await inbox.waitFor(await inbox.send('kept', 'ask', { labels }))).taskId,
    urls: { url: agent.url, tokenUrl: endpoint.url, jwksUrl: endpoint.url, fileOrigins: endpoint.url },
  };
  const args = [
    `--config-file=${FOLDER}/schemathesis.toml`,
    'run',
    `${service.url}/openapi.json`,
    `--seed=${FUZZ_SEED}`,
    `--max-examples=${20 * FUZZ_RUNS}`,
    '--phases=fuzzing',
    '--request-timeout=30',
    '--max-redirects=0',
    '--suppress-health-check=all',
    '--no-shrink',
    // Its answer never ends. test/fuzz has its cursors.
    '--exclude-operation-id=events.stream',
  ];
  const env = {
    SCHEMATHESIS_HOOKS: 'schemathesis_hooks',
    PYTHONPATH: FOLDER,
    PYTHONDONTWRITEBYTECODE: '1',
    WORLD: JSON.stringify(world),
    no_proxy: '*',
  };
  const { code, stdout, stderr } = await run(`${CACHE}/schemathesis/bin/schemathesis`, args, { env });
  expect(code === 0 ? '' : stdout + stderr).toBe('');
  expect(service.logs().filter(({ level }) => level === 'error')).toEqual([]);
  // The hooks let no other address through to the inbox.
  expect(new Set(service.stderr.match(/(?<=^Refused a connection to ).*/gm))).toEqual(
    new Set([new URL(stranger.url).host]),
  );
  await api('get', '/readyz').expect(200);
  expect(await service.stop()).toBe(0);
});
