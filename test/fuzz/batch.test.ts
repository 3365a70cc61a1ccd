import { writeFileSync } from 'node:fs';
import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import fc from 'fast-check';
import { readBatch } from '../../src/cli/batch/read.js';
import { tempFolder } from '../support/cleanup.js';
import { check, expectRefusal, LIMIT_MS, unlessItHangs } from './check.js';
import { anyBytes, damaged, jsonText, LONG_RUNS, mutated, oneOf } from './inputs.js';

const MESSAGES = [
  { text: 'Café, for two', messageId: '1', labels: { customer: 'acme' }, deadlineMs: 1000 },
  { parts: [{ raw: 'AAEC', filename: 'a' }, { data: [1] }], headers: { 'x-key': 'k' }, data: { order: 7 } },
  'Plain',
];
const TEXTS = [
  'One\r\n[urgent] Two\n',
  'text,customer,message id\n"Café, ""for"" two",acme,1\n"Two\nlines",,2\n',
  'sep=;\nOrders\ncustomer; "Text"\nacme;One\n',
  'text\tcustomer\nOne\tacme\n',
  'text\nOne, two\n',
];
const NAMES = ['in.txt', 'in.csv', 'in.json'];

const content = fc.oneof(
  mutated([MESSAGES]).map(jsonText),
  fc.array(mutated(MESSAGES).map(jsonText), { maxLength: 3 }).map((lines) => lines.join('\n')),
  damaged(oneOf([...TEXTS, JSON.stringify(MESSAGES, null, 1)])),
  damaged(oneOf(TEXTS).map((text) => Buffer.from(`\ufeff${text}`, 'utf16le'))),
  fc.array(fc.constantFrom('text', 'a', ...'",;|\t \n{['), { size: 'medium' }).map((words) => words.join('')),
  anyBytes,
);

// The reader says on standard error which lines above a header it leaves out.
beforeEach(() => void jest.spyOn(process.stderr, 'write').mockReturnValue(true));
afterEach(() => void jest.restoreAllMocks());

/** Undefined if the file is refused. */
function read(file, bytes) {
  writeFileSync(file, bytes);
  try {
    return readBatch(file);
  } catch (error) {
    expectRefusal(error, ['invalid_input']);
    if (!error.message.includes(file)) throw error;
    return undefined;
  }
}

test(
  'a file gives messages that are not empty, or is refused with its name and a reason',
  async () => {
    const folder = tempFolder();
    const seen = new Set();
    const property = fc.property(oneOf(NAMES), content, (name, bytes) => {
      const lines = read(`${folder}/${name}`, bytes);
      seen.add(`${name} ${lines !== undefined}`);
      for (const line of lines ?? []) expect(line.content.length).toBeGreaterThan(0);
    });
    await check(2500, property);
    expect(seen.size).toBe(NAMES.length * 2);
  },
  LIMIT_MS,
);

test(
  'a table that is written by the rules of CSV gives each row as it was',
  async () => {
    const file = `${tempFolder()}/in.csv`;
    const cell = fc.array(fc.constantFrom(...'aé😀",;|\t \n#{\\')).map((letters) => `<${letters.join('')}>`);
    const rows = fc.array(fc.tuple(cell, cell), { minLength: 1 });
    const property = fc.property(
      rows,
      oneOf([...',;\t|']),
      oneOf(['\n', '\r\n']),
      (given, delimiter, end) => {
        const quoted = given.map((cells) => cells.map((text) => `"${text.replaceAll('"', '""')}"`));
        const table = [['text', 'customer'], ...quoted].map((cells) => cells.join(delimiter)).join(end);
        expect(read(file, table).map((line) => [line.content, line.options.labels.customer])).toEqual(given);
      },
    );
    await check(500, property);
  },
  LIMIT_MS,
);

test('a long run of one character hangs no format', () => {
  const folder = tempFolder();
  for (const run of LONG_RUNS.filter((each) => !each.startsWith('\n')))
    for (const name of NAMES)
      for (const text of [run, `[${run}`, `text${run}`, `text\n${run}`])
        expect(unlessItHangs(() => read(`${folder}/${name}`, text)?.length ?? 0)).toBeLessThan(3);
});
