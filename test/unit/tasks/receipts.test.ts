import { expect, test } from '@jest/globals';
import { newArrival } from '../../../src/tasks/arrival.js';
import { Model } from '../../support/model.js';
import { status, typesOf } from '../../support/pushes.js';

test('a not-found counts once, however often its job runs', () => {
  const model = new Model({ url: 'http://agent.test' });
  model.push(status('t', 'working'));
  const [first, second, third] = Array.from({ length: 3 }, () =>
    newArrival('a', 'poll', { kind: 'fetch-failed', taskId: 't', reason: 'No such task', notFound: true }),
  );
  for (const arrival of [first, first, first, second, second]) model.apply(arrival);
  expect(typesOf(model.events)).toEqual(['task.working']);
  model.apply(third);
  expect(typesOf(model.events)).toEqual(['task.working', 'task.lost']);
});
