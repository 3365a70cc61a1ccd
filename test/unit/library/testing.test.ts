import { expect, test } from '@jest/globals';
import { textOf } from '../../../src/index.js';
import { EVENT_TYPES, eventSchema } from '../../../src/tasks/events.js';
import { deliver, fakeEvent } from '../../../src/testing.js';

test.each(EVENT_TYPES)('a made-up %s has the shape of a real one', (type) => {
  const event = fakeEvent(type, { text: 'Hi' });
  expect(eventSchema.parse(event)).toEqual(event);
});

test('what is given reaches the event and its task', () => {
  const event = fakeEvent('task.completed', {
    text: 'Report',
    taskId: 'x',
    data: 7,
    task: { confirmed: false },
  });
  expect(event).toMatchObject({
    taskId: 'x',
    data: 7,
    task: { taskId: 'x', data: 7, state: 'completed', confirmed: false },
  });
  expect(textOf(event.task.artifacts[0])).toBe('Report');
});

test('deliver runs the matching handlers, and throws what they throw', async () => {
  const calls = [];
  const handlers = {
    'task.*': (_, { attempt }) => calls.push(attempt),
    'task.failed': () => Promise.reject(new Error('no')),
  };
  await deliver(handlers, fakeEvent('task.working'), { attempt: 2 });
  await deliver(handlers, fakeEvent('artifact.updated'));
  expect(calls).toEqual([2]);
  await expect(deliver(handlers, fakeEvent('task.failed'))).rejects.toThrow('no');
});
