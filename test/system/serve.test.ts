import { existsSync, mkdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { createConnection } from 'node:net';
import { once } from 'node:events';
import { describe, expect, test } from '@jest/globals';
import { tempFolder } from '../support/cleanup.js';
import { serve } from '../support/http.js';
import { connect, envFor, freshOptions } from '../support/inbox.js';
import { cli, ROOT, run, spawnService } from '../support/processes.js';
import { eventually, until } from '../support/until.js';

const isListening = (socket) =>
  once(
    createConnection(socket)
      .on('error', () => {})
      .unref(),
    'connect',
  ).then(
    () => true,
    () => false,
  );

describe('with no REDIS_URL', () => {
  test('the printed curl line shows one event however often it is pasted, and the record survives a restart', async () => {
    const cwd = `${tempFolder()}/it's a folder`;
    mkdirSync(cwd);
    const first = await spawnService({ cwd });
    const [curl] = await first.prints(/curl .*/);
    for (const _ of [1, 2]) expect((await run('sh', ['-c', curl])).stdout).toContain('receiptId');

    const { items } = await until(async () =>
      [JSON.parse((await cli(['agents', '--json'], { cwd })).stdout)].find(
        (page) => page.items[0].stats.pushes.duplicate === 1,
      ),
    );
    expect(items[0].stats.pushes.applied).toBe(1);
    expect(await first.stop('SIGINT')).toBe(0);
    expect(first.logs().filter(({ msg }) => msg === 'task.completed')).toHaveLength(1);
    expect(first.stdout + first.stderr).not.toMatch(/[\da-f]{64}/);
    expect(await isListening(`${cwd}/.a2a-inbox/redis.sock`)).toBe(false);
    expect(statSync(`${cwd}/.a2a-inbox/api-token`).mode & 0o777).toBe(0o600);

    const second = await spawnService({ cwd });
    const inbox = await connect({ dataDir: `${cwd}/.a2a-inbox` });
    expect((await inbox.tasks.list()).items).toMatchObject([{ agent: 'example', state: 'completed' }]);
    expect((await inbox.webhooks.list('example')).items).toMatchObject([
      { url: expect.stringContaining(second.url) },
    ]);
  });

  test('the embedded Redis does not outlive a service that is killed', async () => {
    const service = await spawnService();
    const socket = `${service.cwd}/.a2a-inbox/redis.sock`;
    expect(await isListening(socket)).toBe(true);
    await service.stop('SIGKILL');
    await until(async () => !(await isListening(socket)));
  });

  test('processes that start together share one Redis, which stays for the last of them, however long the path', async () => {
    const dataDir = `${tempFolder()}/${'deep/'.repeat(30)}data`;
    const inboxes = await Promise.all([1, 2, 3].map(() => connect({ dataDir })));
    await inboxes[0].agents.set('shared');
    for (const inbox of inboxes) {
      await eventually(async () => expect((await inbox.agents.get('shared')).name).toBe('shared'));
      await inbox.close();
    }
  });

  test('the library runs no package manager, though the command does', async () => {
    const [bin, cwd] = [tempFolder(), tempFolder()];
    for (const tool of ['micromamba', 'apt-get', 'conda'])
      writeFileSync(`${bin}/${tool}`, `#!/bin/sh\necho ${tool} >> ${bin}/ran; exit 1`, { mode: 0o755 });
    const env = { PATH: bin, XDG_CACHE_HOME: tempFolder() };
    const program = `import('${ROOT}dist/src/index.js').then(({ createInbox }) => createInbox())`;
    const { stderr } = await run(process.execPath, ['-e', program], { env, cwd });
    expect(stderr).toMatch(/"npx a2a-inbox serve" does.*Set REDIS_URL, or install one/);
    expect(existsSync(`${bin}/ran`)).toBe(false);

    await cli(['serve'], { env, cwd });
    expect(readFileSync(`${bin}/ran`, 'utf8')).toBe('micromamba\napt-get\nconda\n');
  });

  test('the library logs that it has started a Redis, and not that it has found one running', async () => {
    const [dataDir, lines] = [tempFolder(), []];
    const note = (fields, message) => lines.push([message, fields.dataDir]);
    const logger = { debug() {}, info: note, warn: note, error: note };
    for (const _ of [1, 2]) await connect({ dataDir, logger });
    expect(lines).toEqual([['Started an embedded Redis, since REDIS_URL is not set', dataDir]]);
  });

  test('with no Redis and no way to fetch one, it says how to install one', async () => {
    const bin = tempFolder();
    symlinkSync(process.execPath, `${bin}/node`);
    const { code, stderr } = await cli(['serve'], { env: { PATH: bin, XDG_CACHE_HOME: tempFolder() } });
    expect([code, stderr]).toEqual([
      1,
      expect.stringMatching(/Set REDIS_URL, or install one: \w+ .*(redis|valkey)/),
    ]);
  });
});

describe('a start that cannot work stops with the cause', () => {
  test('in production, nothing is generated, and only api needs the API token', async () => {
    const cwd = tempFolder();
    const missing = async (role) =>
      (await cli(['serve', '--role', role], { cwd, env: { NODE_ENV: 'production' } })).stderr.match(
        /^[A-Z_]+/gm,
      );
    expect(await missing('ingest,worker')).toEqual(['REDIS_URL', 'PUBLIC_URL', 'INBOX_SECRET']);
    expect(await missing('api')).toEqual(['REDIS_URL', 'PUBLIC_URL', 'INBOX_SECRET', 'INBOX_API_TOKEN']);
    expect(existsSync(`${cwd}/.a2a-inbox`)).toBe(false);
  });

  test('a wrong setting in .env, a wrong role, a taken port, another partition count', async () => {
    const options = await freshOptions();
    await connect(options);
    const [env, cwd, taken] = [envFor(options), tempFolder(), await serve(() => {})];
    writeFileSync(`${cwd}/.env`, 'PORT=eighty\r\n');
    const outcomes = await Promise.all([
      cli(['serve'], { env, cwd }),
      cli(['serve', '--role', 'ingress'], { env }),
      cli(['serve'], { env: { ...env, PORT: taken.port } }),
      cli(['serve'], { env: { ...env, INBOX_PARTITIONS: '7' } }),
    ]);
    expect(outcomes).toMatchObject([
      { code: 1, stderr: 'PORT must be a whole number from 0 to 65535\n' },
      { code: 2, stderr: expect.stringContaining('ingest, api, worker') },
      { code: 1, stderr: expect.stringContaining('PORT must be a free port') },
      { code: 1, stderr: expect.stringContaining('INBOX_PARTITIONS must be ') },
    ]);
  });

  test.each([
    [undefined, 'there is no such file'],
    ["export default { 'task.completed': () => {} }", 'by subscriber name'],
    ["export default { app: { 'task.done': () => {} } }", 'is not an event type'],
    ["throw new Error('No database')", 'No database'],
  ])('a handlers file of %p', async (content, cause) => {
    const cwd = tempFolder();
    if (content) writeFileSync(`${cwd}/handlers.js`, content);
    expect(await cli(['serve', '--handlers', 'handlers.js'], { cwd })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(cause),
    });
  });
});

test("SIGTERM lets a running handler finish, and an agent's text stays text in the log", async () => {
  const options = await freshOptions();
  const cwd = tempFolder();
  writeFileSync(`${cwd}/.env`, 'GREETING=finished\n');
  writeFileSync(
    `${cwd}/handlers.cjs`,
    `const stopping = new Promise((resolve) => process.once('SIGTERM', () => setTimeout(resolve, 200)));
     setInterval(() => {}, 1000);
     module.exports = { app: { '*': async () => { console.log('started'); await stopping; console.log(process.env.GREETING); } } };`,
  );
  const service = await spawnService({ args: ['--handlers', 'handlers.cjs'], env: envFor(options), cwd });
  const inbox = await connect(options);
  await inbox.agents.set('a');
  const { url, token } = await inbox.webhooks.create('a');
  const taskId = 'x\n{"msg":"forged"}\u001b[2J\u009b';
  await fetch(url, {
    method: 'POST',
    headers: { authorization: `Bearer ${token}` },
    body: JSON.stringify({ id: taskId, status: { state: 'failed' } }),
  });

  await service.prints(/^started$/m);
  expect(await service.stop()).toBe(0);
  expect(service.stdout).toMatch(/^finished$/m);
  expect((await inbox.subscribers.get('app')).backlog).toBe(0);
  expect(service.logs().find(({ msg }) => msg === 'task.failed').taskId).toBe(taskId);
  expect(service.stdout.replaceAll('\n', '')).not.toMatch(/\p{Cc}/u);
});
