// Real clusters and sentinels, on loopback. Everything here is stopped by `cleanUp`.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { defer, tempFolder } from './cleanup.js';
import { freePort } from './http.js';
import { launch } from './processes.js';
import { redisBinary } from './redis.js';
import { until } from './until.js';

const HOST = '127.0.0.1';
const SLOTS = 16_384;
const MASTER_NAME = 'inbox';

/** A new certificate authority, and a certificate from it for 127.0.0.1 or for `name`. */
export function makeCertificates(name?) {
  const cwd = tempFolder();
  const openssl = (command) => execFileSync('openssl', command.split(' '), { cwd, stdio: 'pipe' });
  const request = 'req -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1';
  writeFileSync(join(cwd, 'names'), `subjectAltName=${name ? `DNS:${name}` : `IP:${HOST}`}\n`);
  openssl(`${request} -x509 -subj /CN=ca -keyout ca.key -out ca.pem`);
  openssl(`${request} -subj /CN=server -keyout server.key -out server.csr`);
  openssl('x509 -req -in server.csr -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names -out server.pem');
  return { ca: join(cwd, 'ca.pem'), cert: join(cwd, 'server.pem'), key: join(cwd, 'server.key'), name };
}

const tlsConfig = (tls, port) => [
  'port 0',
  `tls-port ${port}`,
  `tls-cert-file "${tls.cert}"`,
  `tls-key-file "${tls.key}"`,
  `tls-ca-cert-file "${tls.ca}"`,
  'tls-auth-clients no',
  'tls-replication yes',
  'tls-cluster yes',
];

async function startProcess({ binary, tls, password }, lines, args = []) {
  const { path, env } = binary ?? (await redisBinary());
  const cwd = tempFolder();
  const port = await freePort();
  const config = [
    `bind ${HOST}`,
    ...(tls ? tlsConfig(tls, port) : [`port ${port}`]),
    ...(password ? [`requirepass "${password}"`] : []),
    ...lines,
  ];
  // Sentinel insists on a file, and rewrites it.
  writeFileSync(join(cwd, 'redis.conf'), `${config.join('\n')}\n`);
  const lives = [];
  async function start() {
    lives.push(launch(path, [join(cwd, 'redis.conf'), ...args], { cwd, env }));
    await lives.at(-1).prints(/Ready to accept connections|Sentinel ID is/);
  }
  await start();

  const client = new Redis({
    host: HOST,
    port,
    password,
    tls: tls && { ca: readFileSync(tls.ca), servername: tls.name },
  });
  client.on('error', () => {});
  defer(() => client.disconnect());
  return {
    port,
    address: `${HOST}:${port}`,
    client,
    signal: (name) => lives.at(-1).signal(name),
    kill: () => lives.at(-1).stop('SIGKILL'),
    /** After a kill: on the same port, with the same data. */
    start,
    log: () => lives.map(({ stdout }) => stdout).join(''),
  };
}

function urlOf(topology, { tls, password }, nodes) {
  const credentials = password ? `:${encodeURIComponent(password)}@` : '';
  return `redis${tls ? 's' : ''}${topology}://${credentials}${nodes.map(({ address }) => address).join(',')}`;
}

/** `options` may hold `tls` from `makeCertificates`, a `password`, another `binary`, and lines of `config`. */
export async function startServer(options = {}, ...lines) {
  const server = await startProcess(options, [
    'save ""',
    'appendonly yes',
    'repl-diskless-sync-delay 0',
    ...(options.password ? [`masterauth "${options.password}"`] : []),
    ...(options.config ?? []),
    ...lines,
  ]);
  return { ...server, url: urlOf('', options, [server]) };
}

const offsetOf = async ({ client }) => Number(/master_repl_offset:(\d+)/.exec(await client.info())[1]);

/** Waits until the replica has all that the primary has now. */
export async function caughtUp(primary, replica) {
  await until(async () => (await replica.client.info()).includes('master_link_status:up'));
  const offset = await offsetOf(primary);
  await until(async () => (await offsetOf(replica)) >= offset);
}

export const startClusterNode = (options) => startServer(options, 'cluster-enabled yes');

/** Three primaries, with the slots shared out as `redis-cli --cluster create` does it. */
export async function startCluster(options = {}) {
  const nodes = await Promise.all([0, 1, 2].map(() => startClusterNode(options)));
  const meet = (node, others) =>
    Promise.all(others.map(({ port }) => node.client.cluster('MEET', HOST, port)));
  for (const [index, node] of nodes.entries()) {
    const [from, to] = [index, index + 1].map((edge) => Math.round((edge * SLOTS) / nodes.length));
    await node.client.cluster('SET-CONFIG-EPOCH', index + 1);
    await node.client.cluster(
      'ADDSLOTS',
      Array.from({ length: to - from }, (_, slot) => from + slot),
    );
  }
  for (const [index, node] of nodes.entries()) await meet(node, nodes.slice(0, index));
  for (const { client } of nodes)
    await until(async () => (await client.cluster('INFO')).includes('state:ok'));

  return {
    url: urlOf('+cluster', options, nodes),
    nodes,
    async addReplica(primary) {
      const replica = await startClusterNode(options);
      await meet(replica, nodes);
      const [id, own] = await Promise.all([primary, replica].map(({ client }) => client.cluster('MYID')));
      await until(() => replica.client.cluster('REPLICATE', id));
      for (const { client } of nodes)
        await until(async () => String(await client.cluster('REPLICAS', id)).includes(own));
      await caughtUp(primary, replica);
      return replica;
    },
  };
}

/** A primary, its replica and three sentinels, which have `sentinelPassword`. */
export async function startSentinels({ sentinelPassword, ...options } = {}) {
  const primary = await startServer(options);
  const replica = await startServer(options, `replicaof ${HOST} ${primary.port}`);
  await caughtUp(primary, replica);
  const config = [
    `sentinel monitor ${MASTER_NAME} ${HOST} ${primary.port} 2`,
    `sentinel failover-timeout ${MASTER_NAME} 4000`,
    ...(options.password ? [`sentinel auth-pass ${MASTER_NAME} "${options.password}"`] : []),
  ];
  const sentinels = await Promise.all(
    [0, 1, 2].map(() => startProcess({ ...options, password: sentinelPassword }, config, ['--sentinel'])),
  );
  const ask = ({ client }, command, ...args) => client.call('SENTINEL', command, MASTER_NAME, ...args);

  return {
    url: `${urlOf('+sentinel', options, sentinels)}/${MASTER_NAME}`,
    sentinels,
    primary,
    replica,
    /** Kills the primary once the replica has caught up. */
    async killPrimary() {
      for (const each of sentinels)
        await until(
          async () => (await ask(each, 'SENTINELS')).length === 2 && (await ask(each, 'REPLICAS'))[0],
        );
      await caughtUp(primary, replica);
      await primary.kill();
    },
    /** The sentinels are patient until now, so that a busy machine starts no failover of its own. */
    async failOver() {
      for (const each of sentinels) await ask(each, 'SET', 'down-after-milliseconds', 1500);
      for (const each of sentinels)
        await until(async () => Number((await ask(each, 'GET-MASTER-ADDR-BY-NAME'))[1]) === replica.port);
    },
  };
}
