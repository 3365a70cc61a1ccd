import { expect, test } from '@jest/globals';
import { diagnose } from '../../../src/library/diagnosis.js';

const findingAboutPushes = (push, evidence) =>
  diagnose({
    task: { state: 'completed', confirmed: true, push },
    pushes: [],
    rejections: [],
    publicUrl: 'https://inbox.example.com',
    agentUrl: 'https://agent.example.com',
    wasOfferedWebhook: true,
    ...evidence,
  })[0];

test.each([
  [{ mode: 'polling', reason: 'Any words' }, false, 'refused the webhook'],
  [{ mode: 'streaming', reason: 'Any words' }, false, 'refused the webhook'],
  [{ mode: 'streaming', reason: 'Any words' }, true, 'No push arrived'],
  [{ mode: 'streaming' }, false, 'No push arrived'],
  [{ mode: 'registered', reason: 'Any words' }, false, 'No push arrived'],
])('with %j and an unproven webhook %s, check says "%s"', (push, isWebhookUnproven, words) =>
  expect(findingAboutPushes(push, { isWebhookUnproven }).text).toContain(words),
);

test.each([
  ['unauthorized', 'Any words', 'credentials are missing'],
  ['invalid_notification', 'metadata.token: is too deep', 'The reason names'],
])('the advice for a rejected push goes by its code %s, not by its reason', (code, reason, words) =>
  expect(findingAboutPushes({ mode: 'inline' }, { rejections: [{ code, reason }] }).advice).toContain(words),
);
