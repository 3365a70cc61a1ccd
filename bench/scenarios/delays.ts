// What may keep a handler waiting: a Redis that is far away, and another agent's load.
import { setTimeout as sleep } from 'node:timers/promises';
import { cleanUp } from '../../test/support/cleanup.js';
import { artifact, chunk, snapshot, status } from '../../test/support/pushes.js';
import { faraway } from '../../test/support/redis.js';
import { until } from '../../test/support/until.js';
import { median, percentile, show } from '../figures.js';
import { clock, openConnection, openConnections, send, statusUpdates } from '../load.js';
import { startOurs } from '../receivers.js';

const CHUNKS = 500;
const LOAD_MS = 10_000;

/** From the ack of a task's end to its handler, behind its chunks. */
export async function distance({ rounds }) {
  const { webhook, worker } = await startOurs({ route: (redis) => faraway(redis, 20) });
  const rows = {};
  for (const [name, count] of Object.entries({ 'one after another': 1, '64 at a time': 64 })) {
    const connections = await openConnections(webhook, count);
    const times = [];
    for (let round = 0; round < rounds; round += 1) {
      const [taskId, { handled }] = [`${name} ${round}`, await worker()];
      const chunks = Array.from({ length: CHUNKS }, (_, index) =>
        JSON.stringify(chunk(taskId, `w${index} `)),
      );
      await send(connections, chunks.values());
      await connections[0](JSON.stringify(status(taskId, 'completed')));
      const ackedAt = clock();
      // The end makes two events: the artifact's and the task's.
      await until(async () => (await worker()).handled === handled + CHUNKS + 2);
      times.push((await worker()).lastAt - ackedAt);
    }
    rows[name] = { 'median ms': median(times), 'longest ms': Math.max(...times) };
  }
  show(`A task's end behind ${CHUNKS} chunks, with Redis 20 ms away`, rows);
  await cleanUp();
}

function* repeated(push) {
  const body = JSON.stringify(push);
  for (let index = 0; ; index += 1) yield body.replace('TASK_ID', `${process.hrtime.bigint()}-${index}`);
}

const manyArtifacts = Object.fromEntries(Array.from({ length: 1000 }, (_, index) => [`a${index}`, ['text']]));

const LOADS = {
  none: { connections: 0 },
  'status updates, at full speed': { connections: 64, bodies: () => statusUpdates(Infinity) },
  '1 MB artifacts, 20 a second': {
    connections: 4,
    perSecond: 20,
    bodies: () => repeated(artifact('TASK_ID', 'x'.repeat(1e6))),
  },
  'snapshots of 1,000 artifacts, 40 a second': {
    connections: 4,
    perSecond: 40,
    bodies: () => repeated(snapshot('TASK_ID', 'working', { artifacts: manyArtifacts })),
  },
};

function* forAWhile(bodies) {
  for (const end = clock() + LOAD_MS; clock() < end;) yield bodies.next().value;
}

/** From a quiet agent's push to its handler, while another agent loads the same worker and subscriber. */
export async function fairness() {
  const rows = {};
  for (const [name, { connections, bodies, perSecond }] of Object.entries(LOADS)) {
    const { inbox, webhook, worker } = await startOurs();
    await inbox.agents.set('quiet');
    const push = await openConnection(await inbox.webhooks.create('quiet', { scope: 'agent' }));
    const loading =
      bodies && send(await openConnections(webhook, connections), forAWhile(bodies()), perSecond);
    let sent = 0;
    for (const end = clock() + LOAD_MS; clock() < end; await sleep(100))
      await push(JSON.stringify(status(`q${(sent += 1)}`, 'working', { text: `${clock()} quiet` })));
    await loading;
    const loadedAt = clock();
    const times = await until(
      async () => [(await worker()).quiet].find(({ length }) => length === sent),
      600_000,
    );
    await until(async () => (await inbox.overview()).queue.jobs === 0, 600_000);
    rows[name] = {
      'median ms': median(times),
      'p90 ms': percentile(times, 0.9),
      'longest ms': Math.max(...times),
      'load behind by ms': clock() - loadedAt,
    };
    await cleanUp();
  }
  show("A quiet agent's pushes, beside another's load", rows);
}
