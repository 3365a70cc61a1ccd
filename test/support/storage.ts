import { spawnSync } from 'node:child_process';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { CreateBucketCommand, ListObjectsV2Command, S3Client } from '@aws-sdk/client-s3';
import { archiveWork } from '../../src/retention/archive.js';
import { packing } from '../../src/retention/pack.js';
import { taskSubject } from '../../src/tasks/arrival.js';
import { tempFolder } from './cleanup.js';
import { freePort } from './http.js';
import { all, startInbox } from './inbox.js';
import { launch } from './processes.js';
import { fromAsync, until } from './until.js';

/** An archive in a folder. `objects` gives the paths of its tasks' files. */
export function folderArchive(folder = tempFolder()) {
  const objects = () =>
    readdirSync(folder, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile() && !entry.name.startsWith('owner'))
      .map((entry) => join(entry.parentPath, entry.name));
  return { folder, objects, options: { archiveUrl: pathToFileURL(folder).href } };
}

const WEED = process.env.WEED_PATH ?? 'weed';
export const hasSeaweed = spawnSync(WEED, ['version']).status === 0;

/** An archive in a real S3-compatible store, which demands its credentials. */
export async function s3Archive() {
  const cwd = tempFolder();
  const [accessKey, secretKey] = ['test-access-key', 'test-secret-key'];
  const identity = { name: 'inbox', credentials: [{ accessKey, secretKey }], actions: ['Admin'] };
  writeFileSync(`${cwd}/s3.json`, JSON.stringify({ identities: [identity] }));
  const flags = { dir: cwd, ip: '127.0.0.1', 'ip.bind': '127.0.0.1', 's3.config': 's3.json' };
  for (const part of ['master', 'volume', 'filer', 's3'])
    for (const name of [`${part}.port`, `${part}.port.grpc`]) flags[name] = await freePort();
  const args = Object.entries(flags).map(([name, value]) => `-${name}=${value}`);
  const quiet = [
    '-master.telemetry=false',
    '-s3.port.iceberg=0',
    '-master.volumeSizeLimitMB=8',
    '-master.raftHashicorp',
  ];
  const server = launch(WEED, ['server', '-s3', ...quiet, ...args], { cwd });

  const endpoint = `http://127.0.0.1:${flags['s3.port']}`;
  const client = new S3Client({
    endpoint,
    region: 'us-east-1',
    forcePathStyle: true,
    credentials: { accessKeyId: accessKey, secretAccessKey: secretKey },
  });
  await until(() => client.send(new CreateBucketCommand({ Bucket: 'tasks' })));
  return {
    server,
    client,
    objects: async () =>
      ((await client.send(new ListObjectsV2Command({ Bucket: 'tasks' }))).Contents ?? [])
        .map(({ Key }) => Key)
        .filter((key) => !key.endsWith('/owner')),
    options: {
      archiveUrl: 's3://tasks/my%20inbox',
      env: { AWS_ENDPOINT_URL: endpoint, AWS_ACCESS_KEY_ID: accessKey, AWS_SECRET_ACCESS_KEY: secretKey },
    },
  };
}

/** Does some due work once, with no lease, so that several calls can race for the same members. */
export async function runDue({ store: { db } }, work, onError) {
  for (const set of work.sets) {
    const due = await db.use((redis) => redis.zrangebyscore(set.key, '-inf', db.now() - set.afterMs));
    for (const member of due) await work.run(member, { set, lateMs: 0 }).catch(onError);
  }
}

/** An inbox that packs only when the test says so. With an archive, packs go on to it. */
export async function startPacker(options = {}) {
  const service = await startInbox({ packAfterMs: 3_600_000, ...options });
  const { runtime, inbox } = service;
  const placeOf = async (taskId, agent = 'a') =>
    (await runtime.store.subjects.read(taskSubject(agent, taskId))).place;
  const isPacked = async (taskId) => (await placeOf(taskId)) !== 'live';
  const packAll = async () => {
    await runDue(runtime, packing({ ...runtime, settings: { packAfterMs: 0 } }), () => {});
    for (const work of archiveWork(runtime).filter(({ seed }) => !seed))
      for (const set of work.sets)
        for (const [member] of (await runtime.store.dueSets.take(set, 1000)).taken)
          await work.run(member, { set }).catch(() => {});
  };
  const pack = (taskId, agent?) =>
    until(
      async () => (
        await packAll(),
        (await placeOf(taskId, agent)) === (options.archiveUrl ? 'archived' : 'packed')
      ),
    );
  const readAll = async (taskId) => {
    const ref = { agent: 'a', taskId };
    return {
      task: await service.task(taskId),
      bare: await inbox.tasks.get(ref, { content: false }),
      result: await inbox.tasks.result(ref),
      events: await all((cursor) => inbox.tasks.events(ref, { cursor, limit: 3 })),
      log: (await inbox.notifications.list(ref)).items,
      streamed: await fromAsync(inbox.tasks.stream(ref)),
      deliveries: (await inbox.tasks.deliveries(ref)).items,
      listed: (await inbox.tasks.list({ search: taskId })).items,
    };
  };
  return { ...service, placeOf, isPacked, packAll, pack, readAll };
}
