import { describe, expect, test } from '@jest/globals';
import { questionOf, resultOf, textOf } from '../../../src/index.js';
import { parseUpdate } from '../../../src/protocol/parse.js';
import { Model } from '../../support/model.js';
import { artifact, snapshot, status as statusUpdate } from '../../support/pushes.js';

const texts = (...each) => each.map((text) => ({ text }));
const agentSaid = (parts) => ({ role: 'agent', parts });
const task = ({ artifacts = [], status, history = [], metadata }) => ({
  metadata,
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
    [
      'no thought (AgentScope)',
      {
        artifacts: [[{ text: 'hmm', metadata: { _agentscope_block_type: 'thinking' } }, { text: 'answer' }]],
      },
      'answer',
    ],
    [
      'no draft (Google ADK)',
      { artifacts: [texts('one ', 'two'), texts('one two')], metadata: { adk_app_name: 'travel' } },
      'one two',
    ],
    [
      'artifacts that repeat',
      { artifacts: [texts('PASS'), texts('FAIL'), texts('PASS')] },
      'PASS\nFAIL\nPASS',
    ],
    [
      'what only looks like a draft',
      { artifacts: [texts('one ', 'two'), texts('one two')] },
      'one two\none two',
    ],
    ["a message's parts as lines", { status: texts('Total: 12', '50 EUR') }, 'Total: 12\n50 EUR'],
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
  [{ status: texts('Refund order 12', '50 EUR at most') }, 'Refund order 12\n50 EUR at most'],
  [
    {
      status: [
        toolCall('adk_request_confirmation', {
          originalFunctionCall: { name: 'mail', args: { message: 'Dear Sir' } },
          toolConfirmation: { hint: 'Send this mail?' },
        }),
      ],
    },
    'Send this mail?',
  ],
  [
    {
      status: [
        toolCall('adk_request_confirmation', {
          originalFunctionCall: { name: 'mail', args: { message: 'Dear Sir' } },
        }),
      ],
    },
    'Approve mail with {"message":"Dear Sir"}?',
  ],
  [{ status: [toolCall('ask_user', { question: 'Which city?' })] }, 'Which city?'],
  [{ status: [{ data: { fields: ['city'] } }] }, '{"fields":["city"]}'],
  [{ artifacts: [texts('Which city?')] }, 'Which city?'],
  [{ history: [agentSaid(texts('Which city?'))] }, 'Which city?'],
])('questionOf finds the question in %j', (given, question) => {
  expect(questionOf(task(given))).toBe(question);
  expect(questionOf({ task: task(given) })).toBe(question);
});

test("textOf joins a message's parts by line breaks, and an artifact's by nothing", () => {
  expect(textOf(agentSaid(texts('a', 'b')))).toBe('a\nb');
  expect(textOf({ artifactId: 'out', parts: texts('a', 'b') })).toBe('ab');
});

describe("Google ADK's drafts, in separate artifacts", () => {
  const marked = (artifactId, text, partial) =>
    artifact('t', text, { artifactId, metadata: { adk_app_name: 'travel', adk_partial: partial } });

  test('stay left out after a GetTask that has no marks', () => {
    const model = new Model({ url: 'http://agent' });
    model.push(marked('a', 'one ', true), marked('b', 'too ', true), marked('c', 'one two', false));
    model.push(statusUpdate('t', 'completed'));
    model.poll(snapshot('t', 'completed', { artifacts: { a: ['one '], b: ['too '], c: ['one two'] } }));
    expect(model.task).toMatchObject({ confirmed: true, drafts: ['a', 'b'] });
    expect(resultOf(model.task).text).toBe('one two');
  });

  test('are not taken for two whole answers that are alike', () => {
    const model = new Model();
    model.push(marked('a', 'PASS', false), marked('b', 'PASS', false));
    expect(resultOf(model.task).text).toBe('PASS\nPASS');
  });

  test('are the answer if nothing follows them', () => {
    const model = new Model();
    model.push(marked('a', 'one', true));
    expect(resultOf(model.task).text).toBe('one');
  });
});

test.each([
  { raw: 'AAE=', filename: 'r.pdf', mediaType: 'application/pdf' },
  { raw: 'AAE=', file_name: 'r.pdf', mime_type: 'application/pdf' },
  { raw: 'AAE=', name: 'r.pdf', mimeType: 'application/pdf' },
  { kind: 'file', file: { bytes: 'AAE=', name: 'r.pdf', mimeType: 'application/pdf' } },
  { kind: 'file', file: { bytes: 'AAE=', filename: 'r.pdf', media_type: 'application/pdf' } },
  { file: { fileWithBytes: 'AAE=', mediaType: 'application/pdf' }, fileName: 'r.pdf' },
])('a file keeps its name and type in %j', (part) => {
  const given = { task: { id: 't', status: {}, artifacts: [{ artifactId: 'out', parts: [part] }] } };
  expect(resultOf(parseUpdate(given)).files).toEqual([
    { raw: 'AAE=', filename: 'r.pdf', mediaType: 'application/pdf' },
  ]);
});
