// What it costs to wait for a replica.
import { cleanUp } from '../../test/support/cleanup.js';
import { faraway } from '../../test/support/redis.js';
import { caughtUp, startServer } from '../../test/support/topologies.js';
import { median, medians, show } from '../figures.js';
import { openConnections, statusUpdates } from '../load.js';
import { startOurs } from '../receivers.js';
import { measure } from './compare.js';

/** By name, the round trip between the primary and its replica in ms. */
const REPLICAS = { 'no replica': undefined, 'on loopback': 0, '2 ms away': 2 };
const WAITS = { 'not waiting': '0', waiting: '1000' };

async function measureOnce(distanceMs, waitMs) {
  const route = async (primary) => {
    if (distanceMs === undefined) return primary.url;
    const { port } = new URL(distanceMs > 0 ? await faraway(primary, distanceMs) : primary.url);
    await caughtUp(primary, await startServer({}, `replicaof 127.0.0.1 ${port}`));
    return primary.url;
  };
  const receiver = await startOurs({ route, settings: { INBOX_REPLICA_WAIT_MS: waitMs } });
  const run = async (pushes, perSecond?) =>
    measure(receiver, await openConnections(receiver.webhook), pushes, perSecond);
  await run(statusUpdates(1, 150));
  const full = await run(statusUpdates(1, 300));
  const calm = await run(statusUpdates(1, 30), 200);
  await cleanUp();
  return { 'acks/s': full['acks/s'], 'handled/s': full['handled/s'], 'ack p50': calm['ack p50'] };
}

export async function replica({ rounds }) {
  const rows = {};
  for (const [name, distanceMs] of Object.entries(REPLICAS)) {
    const results = { 'not waiting': [], waiting: [] };
    for (let round = 0; round < rounds; round += 1) {
      const order = round % 2 ? Object.keys(WAITS).reverse() : Object.keys(WAITS);
      for (const wait of order) results[wait].push(await measureOnce(distanceMs, WAITS[wait]));
    }
    for (const wait of Object.keys(WAITS)) rows[`${name}, ${wait}`] = medians(results[wait]);
    const ratioOf = (figure) =>
      median(results.waiting.map((each, round) => each[figure] / results['not waiting'][round][figure]));
    rows[`${name}, ratio`] = Object.fromEntries(
      Object.keys(results.waiting[0]).map((figure) => [figure, ratioOf(figure)]),
    );
    console.log(`${name}: ${JSON.stringify(results)}`);
  }
  show('Waiting for a replica (medians of the rounds; rates at full speed; ms at 200 pushes a second)', rows);
}
