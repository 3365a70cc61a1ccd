import { expect, test } from '@jest/globals';
import { until } from '../../support/until.js';

test('until fails at once on a programming error, and waits out anything else', async () => {
  let looks = 0;
  await expect(until(() => ((looks += 1), {}).missing())).rejects.toThrow('is not a function');
  expect(looks).toBe(1);
  expect(await until(() => ((looks += 1) < 4 ? undefined : { state: 'there' }).state)).toBe('there');
});
