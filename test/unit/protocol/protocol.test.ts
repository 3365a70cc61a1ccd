import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { InboxError } from '../../../src/support/errors.js';
import { parseUpdate } from '../../../src/protocol/parse.js';
import { comparableTime, readTimestamp } from '../../../src/protocol/timestamp.js';
import { partitionOf } from '../../../src/redis/connection/keys.js';
import { escapeId, unescapeId } from '../../../src/support/ids.js';
import { isoTime } from '../../../src/support/text.js';

const WORKING = { kind: 'status', taskId: 't', contextId: 'c', state: 'working', status: {} };
const event = { taskId: 't', contextId: 'c', status: { state: 'working' } };
const partsOf = (...parts) =>
  parseUpdate({ artifactUpdate: { taskId: 't', artifact: { artifactId: 'a', parts } } }).artifact.parts;

describe('dialects', () => {
  test.each([
    ['a 1.0 wrapper', { statusUpdate: { ...event, status: { state: 'TASK_STATE_WORKING' } } }],
    ['a 0.3 event', { kind: 'status-update', ...event, final: false }],
    ['an event with no kind', event],
    ['snake_case', { status_update: { task_id: 't', context_id: 'c', status: { state: 'working' } } }],
    [
      'explicit nulls',
      {
        task: null,
        message: null,
        statusUpdate: {
          ...event,
          metadata: null,
          status: { state: 'working', message: null, timestamp: null },
        },
      },
    ],
    ['a JSON-RPC result', { jsonrpc: '2.0', id: 1, result: { statusUpdate: event } }],
    [
      'JSON-RPC params',
      { jsonrpc: '2.0', id: 'x', method: 'tasks/event', params: { kind: 'status-update', ...event } },
    ],
    ['a numbered state', { statusUpdate: { ...event, status: { state: 2 } } }],
    ['unknown fields', { statusUpdate: { ...event, shiny: true }, vendor: 'x' }],
  ])('%s', (_, body) => {
    expect(parseUpdate(body)).toEqual(WORKING);
  });

  test.each([
    ['cancelled', 'canceled'],
    ['TASK_STATE_CANCELLED', 'canceled'],
    ['input_required', 'input-required'],
    ['AUTH_REQUIRED', 'auth-required'],
    [3, 'completed'],
    [6, 'input-required'],
    [7, 'rejected'],
    [99, 'unknown'],
    ['pondering', 'unknown'],
    ['constructor', 'unknown'],
    [undefined, 'unknown'],
  ])('the state %p reads as %s', (state, expected) => {
    expect(parseUpdate({ ...event, status: { state } }).state).toBe(expected);
  });

  test('parts of every generation take the 1.0 form', () => {
    expect(
      partsOf(
        { type: 'text', text: 'a' },
        { kind: 'file', file: { bytes: '-_8', name: 'f', mime_type: 'x/y' } },
        { kind: 'file', file: { uri: 'https://example.com/f', bytes: null } },
        { raw: '+/8=', media_type: 'x/y', metadata: {} },
        { text: 'b', data: null, url: null },
      ),
    ).toEqual([
      { text: 'a' },
      { raw: '+/8=', filename: 'f', mediaType: 'x/y' },
      { url: 'https://example.com/f' },
      { raw: '+/8=', mediaType: 'x/y' },
      { text: 'b' },
    ]);
  });

  test('empty text and null data are real parts, and one of an unknown kind is kept as data', () => {
    expect(partsOf({ text: '' }, { data: null }, { kind: 'video', clip_id: 1 })).toEqual([
      { text: '' },
      { data: null },
      { data: { kind: 'video', clip_id: 1 } },
    ]);
  });

  test('keys inside data and metadata are left alone', () => {
    const inner = JSON.parse('{"snake_key":null,"__proto__":{"task_id":1}}');
    expect(JSON.stringify(partsOf({ data: inner, metadata: inner }))).toBe(
      JSON.stringify([{ data: inner, metadata: inner }]),
    );
  });

  test('0.1 artifacts that share an index are joined if appended, and otherwise both kept', () => {
    const listed = (text, append) => ({ index: 0, append, parts: [{ type: 'text', text }] });
    const { artifacts } = parseUpdate({
      id: 't',
      status: {},
      artifacts: [listed('a'), listed('b', true), listed('c'), listed('d', true)],
    });
    expect(artifacts).toEqual([
      { artifactId: '0', parts: [{ text: 'a' }, { text: 'b' }] },
      { artifactId: '0-2', parts: [{ text: 'c' }, { text: 'd' }] },
    ]);
  });
});

describe('timestamps', () => {
  test.each([
    ['2026-01-02T03:04:05.123456+00:00', '2026-01-02T03:04:05.123456Z'],
    ['2026-01-02T03:04:05.123456', '2026-01-02T03:04:05.123456Z'],
    ['2026-01-02 05:04:05+0200', '2026-01-02T03:04:05Z'],
    [1_767_323_045, '2026-01-02T03:04:05.000Z'],
    [{ seconds: '1767323045', nanos: 7 }, '2026-01-02T03:04:05.000000007Z'],
    ['0001-01-01T00:00:00Z', undefined],
    ['yesterday', undefined],
  ])('%p reads as %p', (given, expected) => {
    expect(readTimestamp(given)).toBe(expected);
  });

  test('they compare to the nanosecond, whatever their precision', () => {
    const times = ['05Z', '05.000000001Z', '05.1Z', '05.100001Z'].map((end) =>
      comparableTime(`2026-01-02T03:04:${end}`),
    );
    expect([...new Set(times)].sort()).toEqual(times);
    expect(comparableTime('2026-01-02T03:04:05.100Z')).toBe(times[2]);
  });
});

describe('bad input', () => {
  const nested = (depth) => JSON.parse(`${'['.repeat(depth)}${']'.repeat(depth)}`);

  test.each(
    [
      [[], 'body: expected a JSON object'],
      [{ hello: 'world' }, 'body: is not an A2A notification'],
      [{ message: 'hi' }, 'body: is not an A2A notification'],
      [{ id: 'x', status: 'ok' }, 'status: expected object'],
      [{ statusUpdate: { status: {} } }, 'statusUpdate.taskId: is missing'],
      [{ task: { id: 'x'.repeat(513) } }, 'task.id: must be at most 512 characters'],
      [{ task: { id: 't', artifacts: [{ name: 5 }] } }, 'task.artifacts[0].name: expected string'],
      [{ ...event, metadata: { deep: nested(99) } }, 'limit of 100 levels'],
      [nested(50_000), 'limit of 100 levels'],
    ].map(([body, message]) => ({ body: () => body, message })),
  )('$message', ({ body, message }) => {
    expect(() => parseUpdate(body())).toThrow(message);
  });

  test('nesting of exactly 100 passes', () => {
    expect(parseUpdate({ ...event, metadata: { deep: nested(98) } }).kind).toBe('status');
  });

  test('no JSON makes the parser throw anything but its own error', () => {
    const words =
      'task statusUpdate artifact_update message result params kind id taskId contextId status state timestamp seconds nanos artifact artifacts history parts text raw url data file bytes uri metadata role index append __proto__ toString valueOf'.split(
        ' ',
      );
    const key = fc.constantFrom(...words);
    const { near } = fc.letrec((tie) => ({
      near: fc.oneof(
        { depthSize: 'small' },
        fc.oneof(
          key,
          fc.constantFrom('status-update', 'working', '2026-13-45T99:00:00+99'),
          fc.jsonValue({ maxDepth: 1 }),
        ),
        fc.array(tie('near'), { maxLength: 3 }),
        fc.dictionary(key, tie('near'), { maxKeys: 6 }),
      ),
    }));
    const task = fc.record({
      id: fc.constant('t'),
      status: fc.record({ state: near, timestamp: near, message: near }, { requiredKeys: [] }),
      artifacts: fc.array(fc.record({ parts: fc.array(near) })),
    });
    const outcomes = new Set();
    const parses = (value) => {
      try {
        outcomes.add(parseUpdate(JSON.parse(JSON.stringify(value))).kind);
      } catch (error) {
        outcomes.add(error instanceof InboxError ? error.code : error);
      }
    };
    fc.assert(fc.property(fc.oneof(fc.jsonValue(), near, task), parses), { seed: 1, numRuns: 1000 });
    expect(
      [...outcomes].filter((outcome) => !['snapshot', 'status', 'artifact', 'message'].includes(outcome)),
    ).toEqual(['invalid_notification']);
    expect(outcomes).toContain('snapshot');
  });
});

test("a sender's id is safe in a key, and comes back whole", () => {
  const unit = fc.oneof(
    fc.constantFrom(...'-:{}#% a'),
    fc.integer({ min: 0, max: 0xffff }).map((code) => String.fromCharCode(code)),
  );
  fc.assert(
    fc.property(fc.string({ unit }), (id) => {
      expect(escapeId(id)).toMatch(/^(?!-$)[\w.%-]*$/);
      expect(unescapeId(escapeId(id))).toBe(id);
    }),
    { seed: 1 },
  );
});

test('sequential task ids spread over the partitions', () => {
  const partitions = Array.from({ length: 24 }, (_, index) => partitionOf(`a:task-${index}`, 4));
  expect(new Set(partitions).size).toBe(4);
});

test('times are written as Date writes them', () => {
  const times = fc.tuple(fc.integer({ min: 0, max: 4e12 }), fc.nat(70_000));
  fc.assert(
    fc.property(times, ([ms, later]) => {
      expect([isoTime(ms), isoTime(ms + later)]).toEqual(
        [ms, ms + later].map((each) => new Date(each).toISOString()),
      );
    }),
    { seed: 1 },
  );
});
