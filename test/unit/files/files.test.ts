import { randomBytes } from 'node:crypto';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { FileFilter } from '../../../src/client/file-filter.js';
import { safeName } from '../../../src/files/names.js';
import { inlineSpooled } from '../../../src/intake/arriving-files.js';
import { partsIn } from '../../../src/protocol/files.js';
import { parseUpdate } from '../../../src/protocol/parse.js';
import { resultOf } from '../../../src/tasks/result.js';
import { Spool } from '../../../src/support/spool.js';
import { fromAsync } from '../../support/until.js';

const part = (text, fields = {}) => ({ raw: Buffer.from(text, 'latin1').toString('base64'), ...fields });
const filesIn = (...artifacts) =>
  resultOf({ status: {}, history: [], artifacts: artifacts.map((parts) => ({ parts })) }).files;
const [PDF, PNG] = [{ mediaType: 'application/pdf' }, { mediaType: 'image/png' }];
const [A, B] = [{ filename: 'a' }, { filename: 'b' }];

test.each([
  [
    'a name and a type on the first chunk alone',
    [part('1', { ...A, ...PDF }), part('22'), part('333')],
    [part('122333', { ...A, ...PDF })],
  ],
  ['text between chunks', [part('1', A), { text: 'half' }, part('2', A)], [part('12', A)]],
  ['another type', [part('1', PDF), part('2', PNG), part('3')], [part('1', PDF), part('23', PNG)]],
  ['two names by turns', [part('1', A), part('2', B), part('3', A)], [part('13', A), part('2', B)]],
  [
    'a link between',
    [part('1'), { url: 'https://x.example' }, part('2')],
    [part('1'), { url: 'https://x.example' }, part('2')],
  ],
  [
    'two images with no name',
    [part('\x89PNG\r\n1', PNG), part('2', PNG), part('\x89PNG\r\n3', PNG)],
    [part('\x89PNG\r\n12', PNG), part('\x89PNG\r\n3', PNG)],
  ],
  ['a stored chunk', [part('1', A), { stored: { size: 5, sha256: 'x' } }], [{ ...A, stored: { size: 6 } }]],
])('the files of an artifact with %s', (_name, parts, files) => {
  expect(filesIn(parts)).toEqual(files);
});

test('the parts of two artifacts, or of a message, are never joined', () => {
  const parts = [part('1'), part('2')];
  expect(filesIn([parts[0]], [parts[1]])).toEqual(parts);
  expect(
    resultOf({ status: { message: { role: 'agent', parts } }, history: [], artifacts: [] }).files,
  ).toEqual(parts);
});

test.each([
  ['../../etc/passwd', 'passwd'],
  ['C:\\Users\\me\\a.txt', 'a.txt'],
  ['..', 'file'],
  ['.env', 'env'],
  ['-rf', 'rf'],
  ['a\r\nb\0".txt', 'a__b__.txt'],
  ['gpj.\u202eexe', 'gpj._exe'],
  ['nul.txt', '_nul.txt'],
  ['Übersicht 1.pdf', 'Übersicht 1.pdf'],
  [`${'é'.repeat(500)}.pdf`, `${'é'.repeat(98)}.pdf`],
])('the name %j is saved as %j', (name, safe) => {
  expect(safeName(name, 'file')).toBe(safe);
});

test('an answer reads the same through the filter, however it is written and cut', async () => {
  const base64 = fc
    .uint8Array({ maxLength: 60, size: 'max' })
    .map((bytes) => Buffer.from(bytes).toString('base64'));
  const value = fc.oneof(
    base64,
    base64.map((text) => text.replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '')),
    base64.map((text) => text.replace(/.{7}/g, '$&\r\n')),
    fc
      .tuple(base64, fc.constantFrom('"', '\\', 'é', '=x', '"raw":"'), base64)
      .map((pieces) => pieces.join('')),
  );
  const wirePart = value.chain((raw) =>
    fc.constantFrom(
      { raw },
      { file: { bytes: raw, name: 'ü' } },
      { data: { raw } },
      { text: JSON.stringify({ raw }) },
      { text: 'x', raw },
    ),
  );
  let spooled = 0;
  const property = fc.asyncProperty(
    fc.array(wirePart, { maxLength: 4 }),
    fc.integer({ min: 1, max: 90 }),
    fc.boolean(),
    async (parts, step, escapes) => {
      const json = JSON.stringify(
        { task: { id: 't', artifacts: [{ artifactId: 'a', parts }] } },
        null,
        escapes ? 1 : 0,
      );
      const body = Buffer.from(
        escapes ? json.replaceAll('/', '\\/').replaceAll('+', '\\u002B').replaceAll('=', '\\u003d') : json,
      );
      const [filter, passed] = [new FileFilter(20), []];
      for (let at = 0; at < body.length; at += step)
        passed.push(await filter.add(body.subarray(at, at + step)));
      const update = await filter.resolve(parseUpdate(JSON.parse(Buffer.concat(passed))));
      filter.close();
      spooled += partsIn(update).filter(({ stored }) => stored).length;
      await inlineSpooled(partsIn(update));
      expect(update).toEqual(parseUpdate(JSON.parse(json)));
    },
  );
  await fc.assert(property, { numRuns: 100 });
  expect(spooled).toBeGreaterThan(0);
});

test('with no folder for temporary files, a spool uses memory', async () => {
  const [was, bytes, spool] = [process.env.TMPDIR, randomBytes(30), new Spool()];
  process.env.TMPDIR = '/no/such/folder';
  try {
    for (const at of [0, 10, 20]) await spool.append(bytes.subarray(at, at + 10));
  } finally {
    if (was === undefined) delete process.env.TMPDIR;
    else process.env.TMPDIR = was;
  }
  expect(Buffer.concat(await fromAsync(spool.read(5, 25)))).toEqual(bytes.subarray(5, 25));
});
