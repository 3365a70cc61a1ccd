import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from '../../test/support/cleanup.js';
import { connect, envFor, freshOptions } from '../../test/support/inbox.js';
import { ROOT, spawnService } from '../../test/support/processes.js';
import { folderArchive } from '../../test/support/storage.js';
import { startFleetRedis, type RedisPlan } from './redis.js';

const HANDLERS = ['--handlers', `${ROOT}bench/chaos/handlers.js`];
const ARGS = {
  ingest: ['--role', 'ingest'],
  worker: ['--role', 'worker'],
  subscriber: ['--role', 'api', ...HANDLERS],
};

export const KINDS = Object.keys(ARGS);

export type Fleet = Awaited<ReturnType<typeof startFleet>>;

/** Line by line, since a long run's file is too large for one string. A line that is being written is left out. */
function readLines(path: string): any[] {
  const bytes = readFileSync(path);
  const lines: unknown[] = [];
  for (let from = 0, to: number; (to = bytes.indexOf('\n', from)) >= 0; from = to + 1)
    lines.push(JSON.parse(bytes.toString('utf8', from, to)));
  return lines;
}

/** One place in the fleet, and the processes that fill it in turn. */
async function startMember(kind, index: number, env, crashes) {
  // A second worker has the handlers too, so that its commits hand events straight to them.
  const args = kind === 'worker' && index === 1 ? [...ARGS.worker, ...HANDLERS] : ARGS[kind];
  let expectingExit = false;
  const member = {
    kind,
    hasHandlers: args.includes('--handlers'),
    process: undefined,
    /** Every process that has filled it, for their logs. */
    lives: [],
    /** Absent while nothing listens. */
    url: undefined,
    async start() {
      const started = (member.process = await spawnService({ args, env }));
      member.lives.push(started);
      member.url = started.url;
      expectingExit = false;
      void started.exited.then((code) => {
        member.url = undefined;
        if (!expectingExit) crashes.push(`${kind} ended by itself with ${code}: ${started.stderr}`);
      });
    },
    async stop(signal) {
      expectingExit = true;
      const code = await member.process.stop(signal);
      if (signal === 'SIGTERM' && code !== 0)
        crashes.push(`${kind} answered SIGTERM with ${code}: ${member.process.stderr}`);
    },
  };
  await member.start();
  return member;
}

/** A Redis, and `each` processes of every kind. The subscribers share one name. */
export async function startFleet({ each, env, ...plan }: RedisPlan & { each: number; env?: object }) {
  const redis = await startFleetRedis(plan);
  const archive = folderArchive();
  const options = await freshOptions({ redis: redis.url, ...archive.options });
  const callsFolder = tempFolder();
  const shared = {
    ...envFor(options),
    CALLS_FOLDER: callsFolder,
    INBOX_PACK_AFTER_MS: '1000',
    INBOX_ARCHIVE_URL: options.archiveUrl,
    // Reading extra certificates slows each of hundreds of starts, and only loopback servers are called.
    NODE_EXTRA_CA_CERTS: undefined,
    ...env,
  };
  const crashes = [];
  const members = await Promise.all(
    KINDS.flatMap((kind) =>
      Array.from({ length: each }, (_, index) => startMember(kind, index, shared, crashes)),
    ),
  );
  const inbox = await connect(options);
  const of = (kind) => members.filter((member) => member.kind === kind);

  return {
    redis,
    inbox,
    keyPrefix: options.keyPrefix,
    archive,
    callsFolder,
    members,
    crashes,
    of,
    ingestUrls: () => of('ingest').flatMap(({ url }) => url ?? []),
    apiUrls: () => of('subscriber').flatMap(({ url }) => url ?? []),
    async addAgent(name, config?) {
      await inbox.agents.set(name, config);
      return this.addWebhook(name);
    },
    async addWebhook(name) {
      const { id, token } = await inbox.webhooks.create(name, { scope: 'agent' });
      return { path: `/webhooks/${id}`, headers: { 'x-a2a-notification-token': token } };
    },
    /** What a subscriber's handlers have noted so far. */
    calls: (name = 'ledger') => readLines(join(callsFolder, `${name}.jsonl`)),
    /** The inbox recovers from many of its own mistakes, which then show only in its log. */
    mistakes(): string[] {
      const logs: string[] = members.flatMap(({ lives }) => lives.map(({ stdout }) => stdout));
      return [...new Set(logs.flatMap((log) => log.match(/"stack":"(Type|Reference|Range)Error.*/g) ?? []))];
    },
    stop: () => Promise.all(members.map((member) => member.stop('SIGTERM'))),
  };
}
