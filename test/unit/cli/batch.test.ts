import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { readBatch } from '../../../src/cli/batch/read.js';
import { tempFolder } from '../../support/cleanup.js';

function read(name, content) {
  const file = join(tempFolder(), name);
  writeFileSync(file, content);
  return readBatch(file).map(({ content: text, options: { labels, ...rest } }) => ({
    text,
    ...labels,
    ...rest,
  }));
}

const utf16 = (text) => Buffer.from(`\ufeff${text}`, 'utf16le');
const TWO = [{ text: 'Café, for two' }, { text: '[urgent] b' }];
const JSON_LINES = TWO.map((line) => JSON.stringify(line)).join('\n');

test.each([
  ['text', 'm.txt', 'Café, for two\r\n\r\n [urgent] b \r\n'],
  ['an array on one line', 'm.txt', JSON.stringify(TWO)],
  ['an indented array', 'm.json', JSON.stringify(TWO, null, 2)],
  ['an array of strings', 'm', JSON.stringify(TWO.map(({ text }) => text))],
  ['JSON Lines from Windows', 'm.jsonl', utf16(JSON_LINES.replace('\n', '\r\n'))],
  ['JSON Lines, joined', 'm.json', `\ufeff${JSON_LINES.replace('\n', '\n\ufeff')}`],
  ['one column', 'm.csv', 'Text\n"Café, for two"\n[urgent] b'],
  ['one column, where the delimiter is a semicolon', 'm.csv', 'text\nCafé, for two\n[urgent] b'],
])('%s gives its messages', (_, name, content) => expect(read(name, content)).toEqual(TWO));

test.each([
  ['commas', 'm.csv', 'text,customer\n"Say ""hi"",\nZoë",acme\nb,\n'],
  [
    'semicolons and a hint',
    'm.CSV',
    '\ufeffsep=;\r\ncustomer;TEXT\r\nacme;"Say ""hi"",\r\nZoë"\r\n;b\r\n;\r\n',
  ],
  ["Excel's Unicode text", 'm.txt', utf16('text\tcustomer\r\n"Say ""hi"",\nZoë"\tacme\r\nb\t\r\n')],
  ['padding', 'm.csv', ',,\n"text", "customer",\n"Say ""hi"",\nZoë" , acme,\n\nb,,\n'],
  ['a repeated header', 'm.csv', 'text,customer\n"Say ""hi"",\nZoë",acme\ntext,customer\nb,\n'],
])('CSV with %s gives a message for each row, and other columns as labels', (_, name, content) =>
  expect(read(name, content)).toEqual([{ text: 'Say "hi",\nZoë', customer: 'acme' }, { text: 'b' }]),
);

test.each(['Fix the title, text, and date', 'Text, please'])('%s is not a header', (text) =>
  expect(read('m.txt', text)).toEqual([{ text }]),
);

test('a column gives the ids, and an indented object is one message', () => {
  expect(read('m.csv', 'Message ID,text\n007,a')).toEqual([{ text: 'a', messageId: '007' }]);
  expect(read('m.txt', '{\n  "text": "a",\n  "data": 1\n}')).toEqual([{ text: 'a', data: 1 }]);
});

test.each([
  ['m.txt', `\`\`\`json\n${JSON_LINES}\n\`\`\``, 'line 1: is not JSON'],
  ['m.txt', `// exported today\n${JSON_LINES}`, 'line 1: is not JSON'],
  ['m.txt', `${JSON_LINES}\n\n2 rows`, 'line 4: is not JSON'],
  ['m.txt', '```\na\n```', 'line 1: looks like a comment or a code fence'],
  ['m.txt', 'a\n# later\nb', 'line 2: looks like a comment or a code fence'],
  ['m.txt', Buffer.from('a\nCafé', 'latin1'), 'line 2: is not UTF-8'],
  ['m.txt', 'Orders\nid,text\n1,a', 'line 2: looks like the header of a table'],
  ['m.xlsx', 'PK\u0003\u0004\0\0', 'line 1: has a NUL'],
  ['m.json', '[\n{"text": "a"},\n]', 'trailing commas'],
  ['m.json', '[{"text": "a"}, 7]', 'item 2: must be text'],
  ['m.json', '{"text": "a", "parts": [{"text": "b"}]}', 'exactly one of text and parts'],
  ['m.json', '[]', 'has no messages'],
  ['m.csv', 'prompt,customer\na,acme', 'no header with a column "text"'],
  ['m.csv', 'text,customer\n"a\nb",acme\nc, d,acme', "line 4: has 3 of the header's 2 columns"],
  ['m.csv', 'text,customer\na,acme\n\nExported today', "line 4: has 1 of the header's 2 columns"],
  ['m.csv', 'text,amount\na,1\nb,2\nTotal,3', 'line 4: looks like a row of totals'],
  ['m.csv', 'text,customer\n"a,acme\n"b",globex', 'line 2: has a stray quote'],
  ['m.csv', 'text,customer\n,acme', 'line 2: text: must not be empty'],
  ['m.csv', ',text\n0,a', 'line 2: column 1 has a value, but no name'],
  ['m.csv', 'text,Text\na,b', 'line 1: has the column "text" twice'],
])('%s with %j is refused', (name, content, cause) => expect(() => read(name, content)).toThrow(cause));
