import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { nextGroup, stateByMembers } from '../../../src/groups/rules.js';

test.each([
  ['all', false, 'C C C', 'completed'],
  ['all', false, 'C C -', 'open'],
  ['all', false, 'F C -', 'open'],
  ['all', false, 'F C C', 'failed'],
  ['all', true, 'C C -', 'open'],
  ['all', true, 'F - -', 'failed'],
  ['any', false, 'C - -', 'completed'],
  ['any', true, 'F F -', 'open'],
  ['any', true, 'F F C', 'completed'],
  ['any', false, 'F F F', 'failed'],
])('until %s, with cancelRest %s and the members %s, a group is %s', (until, cancelRest, members, state) => {
  const count = (pattern) => members.match(pattern)?.length ?? 0;
  expect(
    stateByMembers({ until, cancelRest, size: 3 }, { ended: count(/[CF]/g), completed: count(/C/g) }),
  ).toBe(state);
});

const group = fc.record({
  state: fc.constant('open'),
  size: fc.constant(3),
  until: fc.constantFrom('all', 'any'),
  cancelRest: fc.boolean(),
  deadlineAt: fc.constantFrom(undefined, 5),
});
const counts = fc.nat(3).chain((ended) => fc.record({ ended: fc.constant(ended), completed: fc.nat(ended) }));
const news = fc.oneof(
  fc.record({ kind: fc.constant('counts'), counts }),
  fc.constantFrom({ kind: 'cancel' }, { kind: 'told' }, { kind: 'members-canceled' }),
);

test('whatever happens, a group ends once, is told once, and cancels its members only if asked to', () =>
  fc.assert(
    fc.property(group, fc.array(news, { maxLength: 12 }), (first, all) => {
      const steps = [first];
      for (const [now, each] of all.entries())
        steps.push(nextGroup(Object.freeze(steps.at(-1)), each, now) ?? steps.at(-1));
      const ended = steps.filter(({ state }) => state !== 'open');
      expect(steps.slice(steps.length - ended.length)).toEqual(ended);
      expect(new Set(ended.map(({ state, endedAt }) => `${state} ${endedAt}`)).size).toBeLessThanOrEqual(1);
      expect(ended.map(({ mustTell }) => Number(mustTell)).join('')).toMatch(/^(1+0*)?$/);
      const mayCancel = first.cancelRest || all.some(({ kind }) => kind === 'cancel');
      expect(mayCancel || !ended.some(({ mustCancel }) => mustCancel)).toBe(true);
      const isPastDeadline = all.some(({ kind }, now) => kind === 'counts' && now >= first.deadlineAt);
      expect(!isPastDeadline || ended.length > 0).toBe(true);
    }),
    { seed: 1, numRuns: 2000 },
  ));
