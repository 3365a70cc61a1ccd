import { expect, test } from '@jest/globals';
import { backoff, backoffByAge } from '../../../src/scheduling/backoff.js';

const pauses = { firstMs: 100, maxMs: 1000 };

test('a backoff grows from its first pause to its longest, however many tries there are', () => {
  expect([0, 1, 3, 4, 5000].map((earlier) => backoff(earlier, pauses))).toEqual([100, 200, 800, 1000, 1000]);
  expect(backoff(5000, { ...pauses, firstMs: 0 })).toBe(0);
  expect([-5, 600, 1e9].map((ageMs) => backoffByAge(ageMs, pauses))).toEqual([100, 300, 1000]);
});
