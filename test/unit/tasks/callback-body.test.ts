import { expect, test } from '@jest/globals';
import { callbackBody, callbackSchema } from '../../../src/tasks/callback-body.js';
import { EVENT_TYPES } from '../../../src/tasks/events.js';
import { fakeEvent } from '../../../src/testing.js';

test('endings carry their result, and questions their text', () => {
  const bodies = EVENT_TYPES.map((type) => callbackBody(fakeEvent(type, { text: 'Hi' })));
  expect(bodies.map((body) => callbackSchema.parse(body))).toEqual(bodies);
  const typesWith = (has) => bodies.filter(has).map(({ type }) => type.replace('task.', ''));
  expect(typesWith(({ question }) => question === 'Hi')).toEqual(['input-required', 'auth-required']);
  expect(typesWith(({ result }) => result?.text === 'Hi')).toEqual([
    'completed',
    'failed',
    'canceled',
    'rejected',
    'confirmed',
  ]);
});

test('a result that lacks content is left out', () => {
  const missing = { code: 'too_large', message: 'A push was too large', at: new Date().toISOString() };
  const event = fakeEvent('task.completed', { text: 'Half', task: { missing } });
  expect(callbackBody(event)).toEqual(event);
});
