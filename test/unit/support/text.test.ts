import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { isoTime } from '../../../src/support/text.js';

test('a time reads as Date writes it, whichever time was asked for before', () => {
  const steps = fc.array(fc.double({ min: -2500, max: 2500, noNaN: true }), { minLength: 1 });
  const starts = fc.oneof(fc.constant(0), fc.integer({ min: -1e15, max: 1e15 }));
  fc.assert(
    fc.property(starts, steps, (start, offsets) => {
      const times = offsets.map((offset) => start + offset);
      expect(times.map((ms) => isoTime(ms))).toEqual(times.map((ms) => new Date(ms).toISOString()));
    }),
    { seed: 1 },
  );
  expect(() => isoTime(NaN)).toThrow('Invalid time value');
});
