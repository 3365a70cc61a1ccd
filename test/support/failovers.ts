// Sentinels and a cluster that can fail over again and again. Each has `fail(kind)`, which resolves once the replica
// has taken over, and `mend()`, which gives the new primary a replica.
import { setTimeout as sleep } from 'node:timers/promises';
import { caughtUp, startCluster, startSentinels, startServer } from './topologies.js';
import { until } from './until.js';

/** How far a replica is behind when its primary dies. On loopback it would otherwise never be. */
const BEHIND_MS = 500;
const DOWN_AFTER_MS = 1500;
const PLANNED_MS = 6000;
/** Between failovers, so that a busy machine starts none of its own. */
const PATIENT_MS = 30_000;

/** Stops replication, and leaves the replica running. Resolves to the function that lets it connect again. */
export async function cutOff(primary, replica) {
  await replica.client.config('SET', 'masterauth', 'wrong');
  await replica.client.client('KILL', 'TYPE', 'master');
  await until(async () => !(await primary.client.info('replication')).includes(`port=${replica.port},`));
  return () => replica.client.config('SET', 'masterauth', '');
}

async function crash(primary, replica) {
  const reconnect = await cutOff(primary, replica);
  await sleep(BEHIND_MS);
  await primary.kill();
  await reconnect();
}

const isPrimary = async ({ client }) => (await client.info('replication')).includes('role:master');

/** `options` are those of `startServer`. */
export async function failingSentinels(options = {}) {
  const { url, sentinels, ...first } = await startSentinels(options);
  const name = url.split('/').at(-1);
  const askAll = (command, ...args) =>
    Promise.all(sentinels.map(({ client }) => client.call('SENTINEL', command, name, ...args)));
  const primaryPorts = async () => (await askAll('GET-MASTER-ADDR-BY-NAME')).map(([, port]) => Number(port));
  let { primary, replica } = first;
  const servers = [primary, replica];

  const isReady = (fields) => /,flags,slave,.*master-link-status,ok/.test(String(fields));
  async function mend() {
    if (!replica) servers.push((replica = await startServer(options, `replicaof 127.0.0.1 ${primary.port}`)));
    // The sentinels would do this too, some ten seconds later.
    await replica.client.replicaof('127.0.0.1', primary.port);
    await caughtUp(primary, replica);
    // Until it has written out what it was sent, a replica would come back from a kill with its old data.
    await until(async () => !/aof_rewrite_(in_progress|scheduled):1/.test(await replica.client.info()));
    await until(async () => (await askAll('SENTINELS')).every(({ length }) => length === 2));
    await until(async () => (await askAll('REPLICAS')).every((replicas) => replicas.some(isReady)));
  }
  async function fail(kind) {
    if (kind === 'planned') {
      await until(() => sentinels[0].client.call('SENTINEL', 'FAILOVER', name));
    } else {
      await crash(primary, replica);
      await askAll('SET', 'down-after-milliseconds', DOWN_AFTER_MS);
    }
    await until(async () => (await primaryPorts()).every((port) => port === replica.port));
    await askAll('SET', 'down-after-milliseconds', PATIENT_MS);
    [primary, replica] = [replica, kind === 'planned' ? primary : undefined];
  }
  await mend();
  return { url, name, sentinels, servers, primary: () => primary, fail, mend };
}

/** Three primaries with a replica each. The first holds the requests, so it has half of the failovers. */
export async function failingCluster() {
  const cluster = await startCluster();
  const { nodes } = cluster;
  const replicas = [];
  const setTimeouts = (ms) =>
    Promise.all(
      [...nodes, ...replicas].map((node) => node?.client.config('SET', 'cluster-node-timeout', ms)),
    );
  let count = 0;

  async function mend() {
    for (const [index, primary] of nodes.entries())
      await caughtUp(primary, (replicas[index] ??= await cluster.addReplica(primary)));
  }
  async function fail(kind) {
    const index = [0, 0, 1, 1, 0, 0, 2, 2][count++ % 8];
    const [primary, replica] = [nodes[index], replicas[index]];
    [nodes[index], replicas[index]] = [replica, kind === 'planned' ? primary : undefined];
    if (kind === 'planned') {
      // A node votes on one shard only once in twice its timeout, and a failover that gets no votes is dropped.
      await setTimeouts(PLANNED_MS);
      await until(async () => {
        if (!(await isPrimary(replica))) await replica.client.cluster('FAILOVER');
        return until(async () => (await isPrimary(replica)) && !(await isPrimary(primary)), PLANNED_MS);
      });
    } else {
      await crash(primary, replica);
      await setTimeouts(DOWN_AFTER_MS);
    }
    await until(() => isPrimary(replica));
    await setTimeouts(PATIENT_MS);
  }
  await mend();
  return { url: cluster.url, fail, mend };
}
