// Files of 60 MB, with default limits, on a Redis that could not take one.
import { randomBytes } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { TIMINGS } from '../../src/scheduling/timings.js';
import { startAgent } from '../support/agents.js';
import { tempFolder } from '../support/cleanup.js';
import { shorten } from '../support/clock.js';
import { agentWith, endedWith, filePart, getFile, LARGE, sha256, sha256OfStream } from '../support/files.js';
import { record } from '../support/http.js';
import { post, withAgent } from '../support/inbox.js';
import { cli, spawnService } from '../support/processes.js';
import { status } from '../support/pushes.js';
import { startRedis } from '../support/redis.js';
import { openStream, standIn, task03 } from '../support/stand-in.js';
import { folderArchive, hasSeaweed, s3Archive } from '../support/storage.js';
import { until } from '../support/until.js';

const FILE = randomBytes(60_000_000);
const NAMED = { filename: 'film.mp4', mediaType: 'video/mp4' };
const testWithSeaweed = hasSeaweed ? test : test.skip;

/** Sends a message, and expects the handler and an HTTP client to get `FILE`. */
async function expectWhole(agent, text, maxRedisBytes, { options } = folderArchive()) {
  const redis = await startRedis('--maxmemory', '128mb');
  const service = await withAgent(agent, {}, { redis: redis.url, ...options });
  const got = [];
  await service.inbox.subscribe('app', {
    async 'task.completed'({ task }, { inbox, attempt }) {
      const file = await inbox.tasks.file(task, 0);
      got.push({ attempt, filename: file.filename, size: file.size, sha256: await sha256OfStream(file) });
    },
  });
  const sent = await service.inbox.send('live', text);
  expect(await until(() => got[0])).toEqual({
    attempt: 1,
    filename: 'film.mp4',
    size: FILE.length,
    sha256: sha256(FILE),
  });
  expect(await sha256OfStream((await getFile(service, sent)).body)).toBe(sha256(FILE));
  const [, received] = /total_net_input_bytes:(\d+)/.exec(await redis.client.info('stats'));
  expect(Number(received)).toBeLessThan(maxRedisBytes);
}

const scripts = {
  async whole(turn) {
    await turn.status('working');
    await turn.file(FILE, NAMED);
    await turn.status('completed');
  },
};

test('a 60 MB file from an agent on the SDK reaches a handler and an HTTP client, past Redis', async () => {
  await expectWhole(await startAgent('1.x', { scripts }), 'whole', 1_000_000);
});

test('so does one that is pushed in chunks, of which Redis gets only the first 10 MiB', async () => {
  const chunks = Array.from({ length: 60 }, (_, at) =>
    filePart(FILE.subarray(at * 1e6, (at + 1) * 1e6), at === 0 ? NAMED : {}),
  );
  let current = task03('t', 'working');
  async function play(webhook) {
    for (const [at, part] of chunks.entries())
      await post(webhook, { taskId: 't', artifact: { artifactId: 'out', parts: [part] }, append: at > 0 });
    current = endedWith('t', chunks);
    await post(webhook, status('t', 'completed'));
  }
  const send = ({ configuration }) => (void play(configuration.pushNotificationConfig), current);
  // Inline content crosses the wire twice, into the queue and into the record, and is base64.
  await expectWhole(await standIn({ push: true, send, get: () => current }), 'Go', 30_000_000);
});

test('so does one in a streamed answer', async () => {
  const task = endedWith('t', [filePart(FILE, NAMED)]);
  const send = (_params, request, response) => void openStream(request, response)(task);
  await expectWhole(await standIn({ send, get: () => task }), 'Go', 1_000_000);
});

test('an end waits for a large answer for as long as it keeps coming', async () => {
  shorten(TIMINGS.polls, 'confirmWaitMs', 1500);
  const task = endedWith('t', [filePart(FILE, NAMED)]);
  async function get(_params, { id }, response) {
    const body = Buffer.from(JSON.stringify({ jsonrpc: '2.0', id, result: task }));
    for (let at = 0; at < body.length; at += 4e6) {
      response.write(body.subarray(at, at + 4e6));
      await new Promise((resolve) => setTimeout(resolve, 120));
    }
  }
  await expectWhole(await standIn({ send: () => task03('t', 'completed'), get }), 'Go', 1_000_000);
});

async function expectErased(archive) {
  const host = await record(({ url }, response) => response.write(url));
  const files = { acme: FILE, globex: FILE.subarray(0, LARGE) };
  const agent = await agentWith((id) => [filePart(files[id]), { url: `${host.url}/${id}` }]);
  const { inbox } = await withAgent(
    agent,
    { fileOrigins: [host.url] },
    { packAfterMs: 0, ...archive.options },
  );
  const tasks = {};
  for (const customer of Object.keys(files))
    tasks[customer] = await inbox.waitFor(await inbox.send('live', customer, { labels: { customer } }));
  // Each task has its two files and its pack.
  await until(async () => (await archive.objects()).length === 6);
  expect(await sha256OfStream(await inbox.tasks.file(tasks.acme, 0))).toBe(sha256(FILE));

  await inbox.tasks.deleteMany({ label: 'customer:acme' });
  expect(await archive.objects()).toHaveLength(3);
  expect(await sha256OfStream(await inbox.tasks.file(tasks.globex, 0))).toBe(sha256(files.globex));
  expect(await sha256OfStream(await inbox.tasks.file(tasks.globex, 1))).toBe(sha256('/globex'));
  await inbox.tasks.deleteMany({ label: 'customer:globex' });
  expect(await archive.objects()).toEqual([]);
}

test("erasing a label leaves none of that customer's files in a folder", () => expectErased(folderArchive()));

testWithSeaweed('nor in SeaweedFS', async () => expectErased(await s3Archive()));

test('the embedded default has an archive, which it can write to at once after a restart', async () => {
  const [cwd, bytes] = [tempFolder(), FILE.subarray(0, LARGE)];
  const agent = await agentWith(() => [filePart(bytes, NAMED)]);
  for (const id of ['first', 'second']) {
    const service = await spawnService({ cwd });
    await cli(['agents', 'set', 'live', agent.url], { cwd });
    await cli(['send', 'live', id, '--wait'], { cwd });
    const { stdout } = await cli(['tasks', 'files', 'live', id, '--to', id], { cwd });
    expect(await sha256OfStream(createReadStream(join(cwd, stdout.trim())))).toBe(sha256(bytes));
    await service.stop();
    expect(service.logs().filter(({ msg }) => /archive/i.test(msg))).toEqual([]);
  }
  expect(folderArchive(join(cwd, '.a2a-inbox/archive')).objects()).toHaveLength(2);
});
