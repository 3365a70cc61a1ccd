import { describe, expect, test } from '@jest/globals';
import { shapeReply } from '../../../src/client/quirks.js';
import { questionOf, resultOf } from '../../../src/queries/result.js';

const texts = (...each) => each.map((text) => ({ text }));
const agentSaid = (parts) => ({ role: 'agent', parts });
const task = ({ artifacts = [], status, history = [] }) => ({
  artifacts: artifacts.map((parts, index) => ({ artifactId: `a${index}`, parts })),
  status: { message: status && agentSaid(status) },
  history,
});
const toolCall = (name, args) => ({
  data: { id: 'c1', name, args },
  metadata: { adk_type: 'function_call' },
});

describe('resultOf', () => {
  test.each([
    ['the artifacts', { artifacts: [texts('a', 'b'), texts('c')], status: texts('Done') }, 'ab\nc'],
    ["the status's message (VoltAgent)", { status: texts('answer') }, 'answer'],
    [
      'the same, past an empty artifact (Strands)',
      { artifacts: [texts('')], status: texts('answer') },
      'answer',
    ],
    [
      "the agent's last message",
      {
        history: [
          agentSaid(texts('old')),
          agentSaid(texts('answer')),
          { role: 'user', parts: texts('thanks') },
        ],
      },
      'answer',
    ],
    [
      'no thought (Google ADK)',
      { artifacts: [[{ text: 'hmm', metadata: { adk_thought: true } }, { text: 'answer' }]] },
      'answer',
    ],
    ['no draft (Google ADK)', { artifacts: [texts('one ', 'two'), texts('one two')] }, 'one two'],
    ['nothing, from an agent that said nothing', {}, ''],
  ])('reads %s', (_name, given, text) => expect(resultOf(task(given)).text).toBe(text));

  test('gives data and files apart, and no tool call', () => {
    const file = { url: 'https://example.com/r.pdf' };
    const given = task({ artifacts: [[{ data: { total: 3 } }, toolCall('search', {}), file]] });
    expect(resultOf(given)).toEqual({ text: '', data: [{ total: 3 }], files: [file] });
  });
});

test.each([
  [{ status: texts('Which city?') }, 'Which city?'],
  [{ status: [toolCall('ask_user', { question: 'Which city?' })] }, 'Which city?'],
  [{ status: [{ data: { fields: ['city'] } }] }, '{"fields":["city"]}'],
  [{ artifacts: [texts('Which city?')] }, 'Which city?'],
  [{ history: [agentSaid(texts('Which city?'))] }, 'Which city?'],
])('questionOf finds the question in %j', (given, question) => {
  expect(questionOf(task(given))).toBe(question);
  expect(questionOf({ task: task(given) })).toBe(question);
});

test("Google ADK gets a text reply as its tool's result, and any other agent as text", () => {
  const responseTo = (name, text) => shapeReply(agentSaid([toolCall(name, {})]), texts(text));
  expect(responseTo('ask_user', 'Paris')).toEqual([
    {
      data: { id: 'c1', name: 'ask_user', response: { result: 'Paris' } },
      metadata: { adk_type: 'function_response' },
    },
  ]);
  expect(responseTo('adk_request_confirmation', 'Yes!')[0].data.response).toEqual({ confirmed: true });
  expect(responseTo('adk_request_confirmation', 'yes, but not today')[0].data.response).toEqual({
    confirmed: false,
  });
  expect(shapeReply(agentSaid(texts('Which city?')), texts('Paris'))).toEqual(texts('Paris'));
});
