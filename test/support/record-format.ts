// Writes the dataset of the present format: npm run record-format
// Run it only while that format is unreleased.
import { isUtf8 } from 'node:buffer';
import { readFileSync, writeFileSync } from 'node:fs';
import { relative } from 'node:path';
import { FORMAT } from '../../src/redis/connection/format.js';
import { startAgent } from './agents.js';
import { cleanUp } from './cleanup.js';
import { partsPush } from './files.js';
import { record } from './http.js';
import { post } from './inbox.js';
import { ROOT } from './processes.js';
import { artifact, chunk, status } from './pushes.js';
import { startRedis } from './redis.js';
import { folderArchive, startPacker } from './storage.js';
import { until } from './until.js';

/** A dead letter keeps the stack, and a real one would put this computer's paths in the dataset. */
const failure = Object.assign(new Error('No'), { stack: 'Error: No\n    at handler (app.js:1:1)' });

const [redis, archive, agent] = [await startRedis(), folderArchive(), await startAgent()];
const options = { redis: redis.url, keyPrefix: 'a2a', retentionDays: 36_500 };
const archiving = await startPacker({ ...options, ...archive.options });
const story = (taskId) => [
  status(taskId, 'working', { second: 1 }),
  artifact(taskId, 'grows '.repeat(20)),
  artifact(taskId, 'grows '.repeat(30)),
  chunk(taskId, '!', { lastChunk: true }),
  status(taskId, 'completed', { second: 2 }),
];

/** A link's copy is a stored file at any size, so the dataset stays small. Its bytes are its task's id. */
async function storeFile({ inbox, push, task }, taskId) {
  const { url } = await record((_request, response) => response.write(taskId));
  await inbox.agents.update('a', { fileOrigins: [url] });
  await push(partsPush(taskId, [{ url: `${url}/report.txt` }]));
  await push(status(taskId, 'failed'));
  await until(async () => (await task(taskId)).endedAt);
  await inbox.agents.update('a', { fileOrigins: null });
}

await archiving.inbox.subscribe(
  'app',
  { 'task.*': ({ taskId }) => taskId === 'dead' && Promise.reject(failure) },
  { retry: { attempts: 1 } },
);
for (const body of [...story('archived'), ...story('parked')]) await archiving.push(body);
await storeFile(archiving, 'file-in-archive');
for (const taskId of ['archived', 'parked']) await archiving.pack(taskId);
await until(async () => (await archiving.inbox.subscribers.get('app')).backlog === 0);
await archiving.push(status('dead', 'failed'));
await until(async () => (await archiving.inbox.subscribers.get('app')).deadLetters === 1);
await archiving.inbox.subscribers.pause('app');
const parkedBefore = await archiving.task('parked');
await archiving.stop();

// This one has no archive, so packs stay in Redis and late news of an archived task stays parked.
const { inbox, push, pack, stop, ...service } = await startPacker(options);
await inbox.subscribers.resume('app');
const passing = await inbox.subscribe('app', { 'task.*': () => {} }, { retry: { attempts: 1 } });
for (const body of story('packed')) await push(body);
await pack('packed');
await storeFile({ inbox, push, ...service }, 'file-in-redis');
await inbox.agents.set('live', { url: agent.url });
const asked = await inbox.waitFor(
  await inbox.send('live', 'ask', { messageId: 'first', headers: { 'x-key': 'own' } }),
);
await inbox.sync(asked);
const member = (text) => ({ agent: 'live', text });
await inbox.groups.create('ended', { members: { good: member('echo 1'), bad: member('fail') }, data: 7 });
await until(async () => (await inbox.groups.get('ended')).state === 'failed');
await until(async () => (await inbox.subscribers.get('app')).backlog === 0);
await passing.stop();
const webhook = await inbox.webhooks.create('a', {
  scope: 'agent',
  name: 'Orders',
  data: 7,
  labels: { customer: 'acme' },
});
for (const body of story('live').slice(0, 3)) await push(body, webhook);
await post(service.webhook, chunk('parked', '?'));
await until(async () =>
  (await inbox.overview()).storage.warnings.some((warning) => warning.includes('Late news')),
);
await inbox.queue.hold();
await inbox.send('live', 'echo later', { messageId: 'queued', queue: true });
await inbox.groups.create('open', { members: { one: member('echo 2'), two: member('echo 3') } });
await stop();

const last = await startPacker({ ...options, ...archive.options, roles: ['ingest'] });
// No worker runs, so nothing calls this address. A test that starts one gives the agent another first.
await last.inbox.agents.update('live', { url: 'http://127.0.0.1:9' });
const hook = { url: 'http://127.0.0.1:9', labels: { customer: 'none' }, headers: { 'x-key': 'hook' } };
const secrets = [
  (await last.inbox.subscribers.set('hook', hook)).secret,
  (await last.inbox.subscribers.rotate('hook')).secret,
];
await last.inbox.subscribers.replay('app', { since: '2020-01-01', agent: 'a', events: ['task.completed'] });
await post({ ...webhook, url: `${last.url}/webhooks/${webhook.id}` }, status('queued', 'completed'));
const keys = {
  limited: await last.inbox.keys.create({ name: 'acme', can: ['read'], labels: { customer: 'acme' } }),
  revoked: await last.inbox.keys.create({ name: 'gone', can: ['read'] }),
};
await last.inbox.keys.delete(keys.revoked.id);
const expected = {
  asked: await last.inbox.tasks.get(asked),
  parkedBefore,
  reads: {},
  groups: (await last.inbox.groups.list()).items,
  keys: (await last.inbox.keys.list()).items,
  audit: (await last.inbox.audit.list()).items,
};
for (const taskId of ['live', 'packed', 'archived'])
  expected.reads[taskId] = { task: await last.task(taskId), events: await last.events(taskId) };
await last.stop();

// As commands, since a dump is tied to one version of Redis. What is not text is given in base64.
const encode = (bytes) => (isUtf8(bytes) ? String(bytes) : { base64: bytes.toString('base64') });
const read = async (...command) => [await redis.client.callBuffer(...command)].flat(Infinity).map(encode);
const WRITERS = {
  string: async (key) => [['SET', key, ...(await read('GET', key))]],
  hash: async (key) => [['HSET', key, ...(await read('HGETALL', key))]],
  list: async (key) => [['RPUSH', key, ...(await read('LRANGE', key, 0, -1))]],
  set: async (key) => [['SADD', key, ...(await read('SMEMBERS', key))]],
  zset: async (key) => [['ZADD', key, ...(await read('ZRANGE', key, 0, -1, 'WITHSCORES')).reverse()]],
  stream: async (key) =>
    (await redis.client.xrangeBuffer(key, '-', '+')).map((entry) => [
      'XADD',
      key,
      ...entry.flat().map(encode),
    ]),
};
const commands = [];
for (const key of (await redis.client.keys('*')).sort())
  if ((await redis.client.pttl(key)) === -1)
    commands.push(...(await WRITERS[await redis.client.type(key)](key)));

const objects = Object.fromEntries(
  archive.objects().map((path) => [relative(archive.folder, path), readFileSync(path, 'base64')]),
);
const head = Object.entries({
  webhook: { id: webhook.id, token: webhook.token },
  secrets,
  tokens: { limited: keys.limited.token, revoked: keys.revoked.token },
  expected,
  objects,
});
const lines = [
  ...head.map(([name, value]) => `"${name}": ${JSON.stringify(value)},`),
  `"commands": [\n${commands.map((command) => JSON.stringify(command)).join(',\n')}\n]`,
];
writeFileSync(`${ROOT}test/fixtures/format-${FORMAT}.json`, `{\n${lines.join('\n')}\n}\n`);
await cleanUp();
