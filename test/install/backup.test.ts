// Runs the lines of docs/deployment.md without an engine. One folder stands for the containers' file systems.
import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { tempFolder } from '../support/cleanup.js';
import { hurry } from '../support/clock.js';
import { readServices, redisService, under } from '../support/containers.js';
import { snippets } from '../support/docs.js';
import { envFor, freshOptions } from '../support/inbox.js';
import { CLI, ROOT, run } from '../support/processes.js';
import { snapshot, textsOf } from '../support/pushes.js';
import { redisBinary } from '../support/redis.js';
import { folderArchive, startPacker } from '../support/storage.js';
import { eventually } from '../support/until.js';

const stepsWith = (text) =>
  snippets('docs/deployment.md', 'sh')
    .find((code) => code.includes(text))
    .trim()
    .split('\n');

/** `cp -R` treats a folder, and a path that ends in `/.`, as `docker compose cp` does. */
const withoutDocker = (line, root) =>
  under(
    root,
    line
      .replace(/docker compose cp \w+:/, 'cp -R ')
      .replace(/docker compose (exec|run)( --rm| -T| --user \w+)* \w+ /, ''),
  );

async function startDeployment() {
  const [project, root] = [tempFolder(), tempFolder()];
  cpSync(`${ROOT}docker-compose.yml`, join(project, 'docker-compose.yml'));
  const redis = await redisService(readServices(project).redis);
  for (const folder of ['tmp', 'archive', 'bin']) mkdirSync(join(root, folder));
  symlinkSync(redis.volume, join(root, 'data'));
  const binary = await redisBinary();
  const programs = {
    'a2a-inbox': `"${process.execPath}" "${CLI}"`,
    'redis-cli': `"${dirname(binary.path)}/redis-cli" -u ${redis.url}`,
  };
  for (const [name, command] of Object.entries(programs))
    writeFileSync(join(root, 'bin', name), `#!/bin/sh\nexec ${command} "$@"\n`, { mode: 0o755 });

  let server = await redis.start();
  await redis.cli('config', 'set', 'repl-diskless-sync-delay', '0');
  const archive = folderArchive(join(root, 'archive'));
  const options = await freshOptions({ redis: redis.url, speed: 1, ...archive.options });
  const env = {
    ...binary.env,
    ...envFor(options),
    INBOX_ARCHIVE_URL: options.archiveUrl,
    PATH: `${root}/bin:${process.env.PATH}`,
  };
  const shell = async (command) => {
    // The restore deletes files, so no path may be left that is outside the test's folder.
    expect(command.replaceAll(`${root}/`, '')).not.toMatch(/docker|(^|[\s'":<>])\//);
    expect(await run('sh', ['-c', command], { cwd: project, env })).toMatchObject({ code: 0 });
  };
  const deployment = { project, archive, inbox: await startPacker(options) };
  deployment.follow = async (steps) => {
    for (const line of steps) {
      // Compose starts Redis for any service that depends on it.
      if (/ api /.test(line)) server ??= await redis.start();
      if (line === 'docker compose down') {
        await deployment.inbox.stop();
        await server.stop();
        server = undefined;
      } else if (line === 'docker compose up -d') {
        deployment.inbox = await startPacker(options);
      } else {
        await shell(withoutDocker(line, root));
      }
    }
  };
  return deployment;
}

test('a second backup restores the archived tasks of both, and the events that were owed', async () => {
  const deployment = await startDeployment();
  const { project, archive, follow, inbox: before } = deployment;
  const ended = (taskId) => snapshot(taskId, 'completed', { artifacts: { out: [taskId] } });
  for (const taskId of ['first', 'second']) {
    await before.push(ended(taskId));
    await before.pack(taskId);
    if (taskId === 'second') {
      await (await before.inbox.subscribe('billing', { '*': () => {} })).stop();
      await before.push(ended('owed'));
    }
    await follow(stepsWith('--rdb'));
  }
  expect(readdirSync(join(project, 'archive-backup'))).toEqual(readdirSync(archive.folder));
  await before.push(ended('later'));
  for (const taskId of ['first', 'second']) await before.inbox.tasks.delete({ agent: 'a', taskId });
  expect(archive.objects()).toEqual([]);

  await follow(stepsWith('appendonly.aof'));
  const after = deployment.inbox;
  const { items } = await after.inbox.tasks.list();
  expect(items.map((task) => textsOf(task).out).sort()).toEqual(['first', 'owed', 'second']);
  expect(await after.inbox.metrics()).toContain('a2a_inbox_queue_held 1');

  const handled = [];
  await after.inbox.subscribe('billing', { 'task.completed': ({ taskId }) => void handled.push(taskId) });
  await after.push(ended('new'), { ...before.webhook, url: `${after.url}/webhooks/${before.webhook.id}` });
  await eventually(() => expect(handled.sort()).toEqual(['new', 'owed']));
  await hurry(after.options, after.pack('new'), 3000);
});
