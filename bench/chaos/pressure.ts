// Trouble that goes on beside the kills. All of it is aimed at the fleet's own processes.
import { setTimeout as sleep } from 'node:timers/promises';
import { defer } from '../../test/support/cleanup.js';
import { snapshot } from '../../test/support/pushes.js';
import { statusOf } from './request.js';

const BALLAST_BYTES = 48 << 20;
/** How full Redis is made to be, for a second each: now and then too full for large pushes, or for any. */
const SHARES = [0.7, 0.7, 0.77, 0.77, 0.7, 0.7, 0.77, 0.82];

/** Keeps Redis near its maxmemory, and sends large, malformed and unverified pushes. Returns the function that stops. */
export async function startPressure(fleet, malformedTo) {
  const { client } = fleet.redis;
  const heavy = await fleet.addAgent('heavy');
  await client.setrange('ballast', BALLAST_BYTES, 'x');
  let stopped = false;
  const repeat = async (pauseMs, step) => {
    for (let turn = 0; !stopped; turn += 1) await step(turn).then(() => sleep(pauseMs));
  };
  const send = async ({ path, headers }, body) => {
    const [origin] = fleet.ingestUrls();
    if (origin) await statusOf(origin + path, headers, JSON.stringify(body), 2500);
  };

  const loops = Promise.all([
    repeat(1000, async (turn) => {
      // Both fail while Redis is loading its data.
      const used = /used_memory:(\d+)/.exec(await client.info('memory').catch(() => ''))?.[1];
      const limit = Math.round(Math.max(used, BALLAST_BYTES) / SHARES[turn % SHARES.length]);
      if (used && (await client.ping().catch(() => false)))
        await client.config('SET', 'maxmemory', limit).catch(() => {});
    }),
    repeat(1000, (turn) =>
      send(heavy, snapshot(`large-${turn}`, 'completed', { artifacts: { out: ['x'.repeat(100_000)] } })),
    ),
    repeat(2000, () => send(malformedTo, { not: 'a notification' })),
    repeat(20, () => send({ ...heavy, headers: { 'x-a2a-notification-token': 'wrong' } }, {})),
  ]);
  defer(() => ((stopped = true), undefined));
  return async () => {
    stopped = true;
    await loops;
    const used = /used_memory:(\d+)/.exec(await client.info('memory'))[1];
    await client.config('SET', 'maxmemory', Math.round(used / SHARES[0]));
  };
}
