import { describe, expect, test } from '@jest/globals';
import { questionOf, resultOf, textOf } from '../../../src/index.js';
import { parseUpdate } from '../../../src/protocol/parse.js';
import { Offsets } from '../../../src/recovery/offsets.js';
import { Model, pushed } from '../../support/model.js';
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
  const marked = (artifactId, text, partial, append = false) =>
    artifact('t', text, { artifactId, append, metadata: { adk_app_name: 'travel', adk_partial: partial } });
  const piece = (artifactId, text) => marked(artifactId, text, true, true);

  test('stay left out after a GetTask that has no marks', () => {
    const model = new Model({ url: 'http://agent' });
    model.push(marked('a', 'one ', true), marked('b', 'too ', true), marked('c', 'one two', false));
    model.push(statusUpdate('t', 'completed'));
    model.poll(snapshot('t', 'completed', { artifacts: { a: ['one '], b: ['too '], c: ['one two'] } }));
    expect(model.task).toMatchObject({ confirmed: true, drafts: ['a', 'b'] });
    expect(resultOf(model.task).text).toBe('one two');
  });

  test('stay left out if a poll brought them before their marks', () => {
    const model = new Model({ url: 'http://agent' });
    model.push(statusUpdate('t', 'working'));
    model.poll(snapshot('t', 'working', { artifacts: { a: ['too '] } }));
    model.push(piece('a', 'too '), marked('b', 'one two', false));
    expect(resultOf(model.task).text).toBe('one two');
  });

  describe.each(['push', 'stream'])('wherever polls overtake the updates of a %s', (source) => {
    const whole = 'Flight 224 to Paris';
    // The whole text takes the place of the last pieces, in their artifact.
    const steps = [
      [piece('a', 'Flight '), { a: ['Flight '] }],
      [piece('b', '2'), { b: ['2'] }],
      [piece('b', '2'), { b: ['2', '2'] }],
      [piece('c', '4 '), { c: ['4 '] }],
      [piece('c', 'to Paris'), { c: ['4 ', 'to Paris'] }],
      [marked('c', whole, false), { c: [whole] }],
      [marked('d', 'Booked', false), { d: ['Booked'] }],
    ];
    const after = (count, state) =>
      snapshot('t', state, {
        artifacts: Object.assign({}, ...steps.slice(0, count).map(([, held]) => held)),
      });

    /** `early` updates come before a poll that shows `polled` of them. Those after `heard` never come. */
    function textAfter({ early, polled, heard, total }) {
      const model = new Model({ url: 'http://agent' });
      const offsets = new Offsets(true);
      const hear = ([body]) =>
        model.apply(pushed(body, { source, offset: offsets.place(parseUpdate(body)) }));
      model.apply(pushed(statusUpdate('t', 'working'), { isFromAdk: true }));
      steps.slice(0, early).forEach(hear);
      model.poll(after(polled, 'working'));
      steps.slice(early, heard).forEach(hear);
      model.poll(after(total, 'completed'));
      return resultOf(model.task).text;
    }

    test.each([
      [6, whole],
      [7, `${whole}\nBooked`],
    ])('are left out, and the whole text is not, of %i updates', (total, text) => {
      const wrong = [];
      for (let early = 0; early <= total; early += 1)
        for (let polled = early; polled <= total; polled += 1)
          for (let heard = early; heard <= total; heard += 1) {
            const got = textAfter({ early, polled, heard, total });
            if (got !== text) wrong.push({ early, polled, heard, got });
          }
      expect(wrong).toEqual([]);
    });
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
