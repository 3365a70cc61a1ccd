import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { Loop } from '../../../src/support/loop.js';
import { Tempo } from '../../../src/support/tempo.js';

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

/** The seconds at which a loop looks in its first 30, when `act` runs after each look. */
async function looks(act = () => {}) {
  const tempo = new Tempo();
  const startedAt = performance.now();
  const seconds = [];
  const step = async () => {
    seconds.push((performance.now() - startedAt) / 1000);
    act(tempo, seconds.at(-1));
  };
  const loop = new Loop(1000, step, () => {}, tempo);
  await jest.advanceTimersByTimeAsync(30_000);
  await loop.stop();
  return seconds;
}

test('a loop at rest looks every ten seconds', async () => {
  expect(await looks()).toEqual([0, 1, 2, 12, 22]);
});

test('a loop at rest is awake for what comes due', async () => {
  const expectAt17 = (tempo, second) => second < 17 && tempo.expect(1000 * (17 - second));
  expect(await looks(expectAt17)).toEqual([0, 1, 2, 12, 17, 18, 19, 29]);
});

test('a loop does not rest while there is work, or without signals', async () => {
  expect(await looks((tempo) => tempo.stir())).toHaveLength(31);
  expect(await looks((tempo) => (tempo.hasSignals = false))).toHaveLength(31);
});
