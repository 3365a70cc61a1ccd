// When a task is polled.
import { expect, test } from '@jest/globals';
import { Model } from '../../support/model.js';
import { snapshot, status, typesOf } from '../../support/pushes.js';

const HOUR_MS = 3_600_000;

function followedBy(mode) {
  const model = new Model({ url: 'http://agent' });
  model.respond(snapshot('t', 'working'));
  model.notice('watch', { terms: {}, push: { mode } });
  return model;
}

/** Calls `answer` whenever a poll is due, and gives the time of each. */
function pollsWithin(limitMs, model, answer = () => model.poll(snapshot('t', 'working'))) {
  const start = model.now;
  const times = [];
  while (model.head.task.polling.at - start <= limitMs) {
    model.now = model.head.task.polling.at;
    times.push(model.now - start);
    answer();
  }
  return times;
}

test('without pushes, the first poll comes within a quarter of a second', () => {
  expect(pollsWithin(250, followedBy('polling'))).toHaveLength(1);
});

test('a task that relies on pushes gets one early poll', () => {
  expect(pollsWithin(60_000, followedBy('inline'))).toEqual([10_000]);
});

test.each([
  ['polling', 124],
  ['inline', 8],
])('a silent hour in the mode %s takes at most %i polls', (mode, limit) => {
  expect(pollsWithin(HOUR_MS, followedBy(mode)).length).toBeLessThanOrEqual(limit);
});

test('a lost task is asked for ever more rarely, for a day', () => {
  const model = followedBy('polling');
  const times = pollsWithin(100 * HOUR_MS, model, () =>
    model.notice('fetch-failed', { reason: 'Gone', notFound: true }),
  );
  expect(typesOf(model.events).filter((type) => type === 'task.lost')).toHaveLength(1);
  expect(Math.round(times.at(-1) / HOUR_MS)).toBe(24);
  expect(times.length).toBeLessThan(25);
});

test('a poll with an older timestamp does not close a question', () => {
  const model = followedBy('polling');
  model.push(status('t', 'input-required', { second: 5, text: 'Which?' }));
  const { openQuestion } = model.task;
  expect(model.poll(snapshot('t', 'working', { second: 4 }))).toBe('stale');
  expect(model.task).toMatchObject({ state: 'input-required', openQuestion });
  model.poll(snapshot('t', 'working', { second: 6 }));
  expect(model.task.state).toBe('working');
});
