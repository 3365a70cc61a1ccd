import { cleanUp } from '../../test/support/cleanup.js';
import { until } from '../../test/support/until.js';
import { medians, megabytes, percentile, show } from '../figures.js';
import { clock, openConnections, PUSHES_PER_TASK, send, statusUpdates } from '../load.js';
import { RECEIVERS } from '../receivers.js';

async function cpuUs({ ingest, worker, redisCpuUs }) {
  return (await ingest()).cpuUs + (worker ? (await worker()).cpuUs + (await redisCpuUs()) : 0);
}

/** Sends the bodies, waits until each has been handled, and measures both. */
async function measure(receiver, connections, bodies, perSecond?) {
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
  const cost = {
    'CPU µs/event': ((await cpuUs(receiver)) - before.cpuUs) / acks.length,
    'ingest MB': megabytes((await ingest()).peakRss),
  };
  if (!worker) return { ...figures, ...cost };

  const { lastAt, latencies, peakRss } = await worker('latencies');
  return {
    ...figures,
    'handled/s': (1000 * acks.length) / (lastAt - startedAt),
    'handled p50': percentile(latencies, 0.5),
    'handled p99': percentile(latencies, 0.99),
    ...cost,
    'worker MB': megabytes(peakRss),
    'Redis B/task': ((await redisBytes()) - before.bytes) / (acks.length / PUSHES_PER_TASK),
  };
}

/** Runs the receivers in turn, `rounds` times over, each time with fresh processes that have been warmed up. */
async function alternate({ rounds, only }, warmUp, run) {
  const results = {};
  for (let round = 1; round <= rounds; round += 1) {
    for (const [name, start] of Object.entries(RECEIVERS).filter(([each]) => each.includes(only ?? ''))) {
      const receiver = await start();
      const connections = await openConnections(receiver.webhook);
      await measure(receiver, connections, statusUpdates(warmUp.waves, warmUp.tasks));
      // Fresh connections: a baseline may have closed idle ones while its workers caught up.
      const figures = await run(receiver, await openConnections(receiver.webhook));
      (results[name] ??= []).push(figures);
      console.log(
        `Round ${round}, ${name}: ${Math.round(figures['handled/s'] ?? figures['acks/s'])} a second`,
      );
      await cleanUp();
    }
  }
  return Object.fromEntries(Object.entries(results).map(([name, all]) => [name, medians(all)]));
}

export async function throughput(options) {
  const rows = await alternate(options, { waves: 2, tasks: 1000 }, (receiver, connections) =>
    measure(receiver, connections, statusUpdates(2)),
  );
  show('At full speed (medians of the rounds; latencies in ms; peak resident memory)', rows);
  const ratio = rows['a2a-inbox']?.['handled/s'] / rows.textbook?.['handled/s'];
  if (ratio) console.log(`Handled/s is ${ratio.toFixed(2)} times the textbook's.`);
}

export async function latency(options) {
  const rows = await alternate(options, { waves: 1, tasks: 500 }, async (receiver, connections) => {
    const figures = await measure(receiver, connections, statusUpdates(1, 200), 200);
    return Object.fromEntries(Object.entries(figures).filter(([name]) => /p\d\d|acks/.test(name)));
  });
  show('At 200 pushes a second (medians of the rounds; ms)', rows);
}
