// The short version of `npm run bench -- failover`.
import { expect, test } from '@jest/globals';
import { NO_HARM, playFailovers } from '../../bench/scenarios/failover.js';
import { fromAsync } from '../support/until.js';

test.each([
  ['Sentinel', 'planned'],
  ['Cluster', 'unplanned'],
])('%s, %s: a failover loses nothing acknowledged, and sends nothing twice', async (topology, kind) => {
  const rates = { pushesPerSecond: 100, sendsPerSecond: 20 };
  const [{ counts }] = await fromAsync(playFailovers(topology, [kind], rates));
  expect(counts).toMatchObject(NO_HARM);
  expect(Math.min(counts.pushes, counts.sends, counts.refused)).toBeGreaterThan(0);
});
