import { expect, test } from '@jest/globals';
import { Assembly, difference } from '../../../src/tasks/parts.js';
import { Model, pushed } from '../../support/model.js';
import { artifact, chunk, status, textsOf } from '../../support/pushes.js';
import fc from 'fast-check';

const text = fc
  .array(fc.constantFrom('x'.repeat(70), 'y', '😀', '😁'), { maxLength: 4 })
  .map((pieces) => pieces.join(''));
const part = fc.oneof(
  fc.record({ text, mediaType: fc.constant('text/plain') }, { requiredKeys: ['text'] }),
  fc.record({ data: text }),
);

test('every version of an artifact comes back whole from its difference to the one before', () => {
  fc.assert(
    fc.property(fc.array(fc.array(part, { maxLength: 4 })), (versions) => {
      const assembly = new Assembly();
      for (const [index, parts] of versions.entries()) {
        const change = difference(parts, versions[index - 1] ?? []);
        const stored = {
          type: 'artifact.updated',
          keeps: change?.keeps,
          artifact: { artifactId: 'a', parts: change?.parts ?? parts },
        };
        assembly.take(JSON.parse(JSON.stringify(stored)));
        expect(assembly.parts.get('a')).toEqual(parts);
      }
    }),
    { numRuns: 500 },
  );
});

test('a text whose end keeps changing costs its growth', () => {
  const model = new Model();
  const version = (length) => `${'word '.repeat(10 * length)}▌`;
  for (let length = 1; length <= 200; length += 1) model.push(artifact('t', version(length)));
  expect(textsOf(model.task)).toEqual({ out: version(200) });
  expect(model.storedBytes).toBeLessThan(200 * 350);
});

test('a repeat of a sealed chunk is known in the same batch, later, and after its artifact was replaced', () => {
  const model = new Model();
  const last = chunk('t', 'B', { lastChunk: true });
  model.push(artifact('t', 'A'));
  expect(model.apply(...[last, last].map((body) => pushed(body)))).toEqual(['applied', 'duplicate']);
  expect(model.push(chunk('t', 'C'), chunk('t', 'C'), last)).toEqual(['applied', 'applied', 'duplicate']);
  expect(model.push(artifact('t', 'D'), status('t', 'completed'), last).at(-1)).toBe('duplicate');
  expect(textsOf(model.task)).toEqual({ out: 'D' });
});
