import { expect, test } from '@jest/globals';
import { phaseOf } from '../../../src/tasks/phase.js';
import { Model } from '../../support/model.js';
import { snapshot, status } from '../../support/pushes.js';

function working(agent = { url: 'http://agent.test' }) {
  const model = new Model(agent);
  model.push(status('t', 'working'));
  return model;
}

const phase = (model) => phaseOf(model.head.task);
const notFound = (model) => model.notice('fetch-failed', { reason: 'No such task', notFound: true });

test('a task is open, confirming, ended while its result is still asked for, and then settled', () => {
  const model = working();
  expect(phase(model)).toBe('open');
  model.push(status('t', 'completed'));
  expect(phase(model)).toBe('confirming');
  model.tickAfter(900_000);
  expect(phase(model)).toBe('ended');
  model.poll(snapshot('t', 'completed'));
  expect(phase(model)).toBe('settled');
});

test('a task that cannot be fetched, or is continued, is settled at once', () => {
  const [unfetchable, continued] = [working({}), working()];
  unfetchable.push(status('t', 'completed'));
  continued.notice('continued', { continuedAs: 'next' });
  expect([phase(unfetchable), phase(continued)]).toEqual(['settled', 'settled']);
});

test('a lost task is ended for the day in which it is polled, and news opens it again even after that', () => {
  const model = working();
  for (let count = 0; count < 3; count += 1) notFound(model);
  expect(phase(model)).toBe('ended');
  model.now += 86_400_000;
  notFound(model);
  expect(phase(model)).toBe('settled');
  model.push(status('t', 'input-required'));
  expect(phase(model)).toBe('open');
});
