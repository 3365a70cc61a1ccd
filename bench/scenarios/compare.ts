import { cleanUp } from '../../test/support/cleanup.js';
import { until } from '../../test/support/until.js';
import { medians, megabytes, percentile, show } from '../figures.js';
import { clock, openConnections, PUSHES_PER_TASK, send, statusUpdates, tokenStreams } from '../load.js';
import { buildIn, RECEIVERS, startOurs } from '../receivers.js';

const OTHER_BUILD = 'other build';

/** So far, in ingest, in the worker and in Redis. */
async function cpuUs({ ingest, worker, redisCpuUs }) {
  return [(await ingest()).cpuUs, (await worker?.())?.cpuUs, await redisCpuUs()];
}

/** Sends the bodies, waits until each has been handled, and measures both. */
export async function measure(receiver, connections, bodies, perSecond?) {
  const { ingest, worker, redisBytes } = receiver;
  const before = {
    cpuUs: await cpuUs(receiver),
    bytes: await redisBytes(),
    handled: (await worker?.('latencies'))?.handled,
  };
  const startedAt = clock();
  const { acks, rate } = await send(connections, bodies, perSecond);
  const figures = {
    'acks/s': rate,
    'ack p50': percentile(acks, 0.5),
    'ack p99': percentile(acks, 0.99),
  };
  if (worker) await until(async () => (await worker()).handled >= before.handled + acks.length, 300_000);
  const spent = (await cpuUs(receiver)).map((us, index) => (us - before.cpuUs[index]) / acks.length);
  const cost = { 'ingest µs': spent[0], 'ingest MB': megabytes((await ingest()).peakRss) };
  if (!worker) return { ...figures, ...cost };

  const { lastAt, latencies, peakRss } = await worker('latencies');
  return {
    ...figures,
    'handled/s': (1000 * acks.length) / (lastAt - startedAt),
    'handled p50': percentile(latencies, 0.5),
    'handled p99': percentile(latencies, 0.99),
    ...cost,
    'worker µs': spent[1],
    'worker MB': megabytes(peakRss),
    'Redis µs': spent[2],
    'Redis B/task': ((await redisBytes()) - before.bytes) / (acks.length / PUSHES_PER_TASK),
  };
}

/** Runs the receivers in turn, `rounds` times over, each time with fresh processes that have been warmed up. */
async function alternate({ rounds, only = '', against = '', ...surroundings }, warmUp, run) {
  const results = {};
  const receivers = Object.entries(RECEIVERS).filter(([name]) => new RegExp(only).test(name));
  if (against) {
    const build = await buildIn(against);
    receivers.push([OTHER_BUILD, (options) => startOurs({ ...options, build })]);
  }
  for (let round = 1; round <= rounds; round += 1) {
    for (const [name, start] of receivers) {
      const receiver = await start(surroundings);
      const connections = await openConnections(receiver.webhook);
      await measure(receiver, connections, warmUp(name));
      // Fresh connections: a baseline may have closed idle ones while its workers caught up.
      const figures = await run(receiver, await openConnections(receiver.webhook), name);
      (results[name] ??= []).push(figures);
      console.log(
        `Round ${round}, ${name}: ${Math.round(figures['handled/s'] ?? figures['acks/s'])} a second`,
      );
      await cleanUp();
    }
  }
  return Object.fromEntries(Object.entries(results).map(([name, all]) => [name, medians(all)]));
}

/** `bodies` gives a receiver's load, which is first sent in part to warm it up. */
async function atFullSpeed(title, options, bodies) {
  const rows = await alternate(
    options,
    (name) => bodies(name, true),
    (receiver, connections, name) => measure(receiver, connections, bodies(name, false)),
  );
  show(`${title} (medians of the rounds; latencies in ms; CPU for each event; peak resident memory)`, rows);
  for (const other of ['textbook', OTHER_BUILD]) {
    const ratio = rows['a2a-inbox']?.['handled/s'] / rows[other]?.['handled/s'];
    if (ratio) console.log(`Handled/s is ${ratio.toFixed(2)} times the ${other}'s.`);
  }
}

const WITH_REDIS = 'textbook|a2a-inbox';

export const throughput = (options) => atFullSpeed('Status updates', options, () => statusUpdates(2));

export const durable = ({ only = WITH_REDIS, ...options }) =>
  atFullSpeed('Status updates, with appendfsync always', { ...options, only, appendfsync: 'always' }, () =>
    statusUpdates(2),
  );

export const tokens = ({ only = WITH_REDIS, ...options }) =>
  atFullSpeed('Token streams', { ...options, only }, (name, isWarmUp) =>
    tokenStreams(100, isWarmUp ? 100 : 500, name === 'textbook'),
  );

export async function latency(options) {
  const rows = await alternate(
    options,
    () => statusUpdates(1, 500),
    async (receiver, connections) => {
      const figures = await measure(receiver, connections, statusUpdates(1, 200), 200);
      return Object.fromEntries(Object.entries(figures).filter(([name]) => /p\d\d|acks/.test(name)));
    },
  );
  show('At 200 pushes a second (medians of the rounds; ms)', rows);
}
