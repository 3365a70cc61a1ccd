import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { copyJson } from '../../../src/support/objects.js';

const objectsIn = (value) =>
  typeof value === 'object' && value !== null ? [value, ...Object.values(value).flatMap(objectsIn)] : [];

test('a copy is what JSON would give, and shares no object with its original', () => {
  const awkward = [
    JSON.parse('{"a":{"__proto__":{"b":1}}}'),
    { a: undefined, b: [undefined, { c: undefined }] },
  ];
  fc.assert(
    fc.property(fc.jsonValue(), (generated) => {
      const value = [JSON.parse(JSON.stringify(generated)), ...awkward];
      const copy = copyJson(value);
      expect(copy).toStrictEqual(JSON.parse(JSON.stringify(value)));
      expect(objectsIn(copy).filter((each) => objectsIn(value).includes(each))).toEqual([]);
    }),
    { seed: 1 },
  );
});
