// Replies to agents that ask as data, and take an answer only as data.
import { describe, expect, test } from '@jest/globals';
import { envFor, withAgent } from '../../support/inbox.js';
import { cli } from '../../support/processes.js';
import { standIn, task03 } from '../../support/stand-in.js';
import { until } from '../../support/until.js';

const data = (value, metadata?) => ({ kind: 'data', data: value, metadata });
const adkCall = (name, args = {}, id = 'c1') => data({ id, name, args }, { adk_type: 'function_call' });
const adkResult = (name, response, id = 'c1') =>
  data({ id, name, response }, { adk_type: 'function_response' });
const CONFIRM = 'adk_request_confirmation';

const VENDORS = {
  'Google ADK': {
    question: adkCall(CONFIRM, { toolConfirmation: { hint: 'Refund?' } }),
    answer: (confirmed) => adkResult(CONFIRM, { confirmed }),
  },
  kagent: {
    question: data({ id: 'c1', name: CONFIRM, args: {} }, { kagent_type: 'function_call' }),
    answer: (isYes) => data({ decision_type: isYes ? 'approve' : 'reject' }),
  },
  Mastra: {
    question: data({ suspendPayload: { toolCallId: 'c1', toolName: 'refund', args: {} } }),
    answer: (approved) => data({ approved }),
  },
};

/** An inbox whose agent asks with these parts in each task, and completes it at the reply. */
async function asking(...parts) {
  const replies = new Map();
  const state = (id) =>
    replies.has(id)
      ? task03(id, 'completed')
      : task03(id, undefined, {
          status: { state: 'input-required', message: { kind: 'message', role: 'agent', parts } },
        });
  const agent = await standIn({
    send({ message }) {
      if (message.taskId) replies.set(message.taskId, message.parts);
      return state(message.taskId ?? message.messageId);
    },
    get: ({ id }) => state(id),
  });
  const service = await withAgent(agent);
  const { inbox } = service;
  const ask = async () => inbox.waitFor(await inbox.send('live', 'Go'));
  /** What the agent gets for this reply to a new question. */
  const received = async (content) => replies.get((await inbox.reply(await ask(), content)).taskId);
  return { ...service, ask, received, replies };
}

describe.each(Object.entries(VENDORS))('%s', (_name, { question, answer }) => {
  test('gets a plain yes or no as its own data', async () => {
    const { received } = await asking(question);
    for (const yes of ['yes', 'Approved', 'Yes, go ahead', ' OK! ', { approve: true }])
      expect(await received(yes)).toEqual([answer(true)]);
    for (const no of ['No', 'Rejected.', 'no thanks', { approve: false }])
      expect(await received(no)).toEqual([answer(false)]);
  });

  test('gets nothing for any other text, and its question stays open', async () => {
    const { inbox, ask, replies } = await asking(question);
    const task = await ask();
    for (const text of ['yes, but not today', 'not approved', 'yes no', 'Paris', 'no problem', 'yes?'])
      await expect(inbox.reply(task, text)).rejects.toMatchObject({ code: 'unclear_answer' });
    expect(replies.size).toBe(0);
    expect((await inbox.waitFor(await inbox.reply(task, 'yes'))).state).toBe('completed');
  });
});

test('an agent that asks in words gets words', async () => {
  const { received } = await asking({ kind: 'text', text: 'Refund?' });
  expect(await received({ approve: true })).toEqual([{ kind: 'text', text: 'Yes' }]);
  expect(await received('yes, but not today')).toEqual([{ kind: 'text', text: 'yes, but not today' }]);
});

test("Google ADK gets the answer to an open question as its tool's result", async () => {
  const { received } = await asking(adkCall('ask_user'));
  expect(await received('Paris')).toEqual([adkResult('ask_user', { result: 'Paris' })]);
});

test('text does not say which of two open questions it answers, and parts do', async () => {
  const { received } = await asking(adkCall('ask_city'), adkCall('ask_date', {}, 'c2'));
  await expect(received('Paris')).rejects.toMatchObject({ code: 'unclear_answer' });
  const { kind: _kind, ...part } = adkResult('ask_city', { result: 'Paris' });
  expect(await received([part])).toEqual([adkResult('ask_city', { result: 'Paris' })]);
});

test('the API and the command line take a decision', async () => {
  const { question, answer } = VENDORS['Google ADK'];
  const { api, ask, replies, options } = await asking(question);
  const [first, second] = [await ask(), await ask()];
  const path = `/v1/agents/live/tasks/${first.taskId}/reply`;
  await api('post', path, { text: 'Maybe' }).expect(422, /unclear_answer/);
  await api('post', path, { text: 'No', approve: true }).expect(400);
  await api('post', path, { approve: true }).expect(200);
  expect((await cli(['reply', 'live', second.taskId, '--reject'], { env: envFor(options) })).code).toBe(0);
  expect([...replies.values()]).toEqual([[answer(true)], [answer(false)]]);
});

test("a handler's unclear answer is a dead letter at once", async () => {
  const { inbox } = await asking(VENDORS['Google ADK'].question);
  await inbox.subscribe('app', { 'task.input-required': (event) => inbox.reply(event, 'Paris') });
  await inbox.send('live', 'Go');
  const letter = await until(async () => (await inbox.deadLetters.list()).items[0]);
  expect(letter.attempts).toHaveLength(1);
});
