import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { FileFilter } from '../../src/client/file-filter.js';
import { updateOf } from '../../src/client/filtered.js';
import { jsonOf } from '../../src/client/http-answer.js';
import { inlineSpooled } from '../../src/intake/arriving-files.js';
import { partsIn } from '../../src/protocol/files.js';
import { check, expectRefusal, LIMIT_MS } from './check.js';
import { damaged, inPieces, jsonText, mutated } from './inputs.js';

const BASE64 = Buffer.from(Array.from({ length: 46 }, (_, index) => 255 - index * 3)).toString('base64');

const SAMPLES = [BASE64, BASE64.replaceAll('/', '_').replaceAll('=', ''), BASE64.replace(/.{7}/g, '$&\r\n')]
  .map((raw) => [{ raw }, { file: { bytes: raw, name: 'ü' } }, { data: { raw } }, { text: `"raw":"${raw}"` }])
  .flatMap((parts) => [
    { task: { id: 't', artifacts: [{ parts }], metadata: parts[0] } },
    { statusUpdate: { taskId: 't', status: { message: { parts } } } },
    { message: { parts } },
  ]);

const json = fc
  .tuple(mutated(SAMPLES).map(jsonText), fc.boolean())
  .map(([text, escapes]) => (escapes ? text.replaceAll('/', '\\/').replaceAll('=', '\\u003d') : text));

const read = (bytes, filter?) =>
  updateOf({ result: jsonOf({ bytes }), filter }).catch((error) =>
    expectRefusal(error, ['invalid_response']),
  );

test(
  'a body reads the same through the filter as without it, however it is damaged and cut',
  async () => {
    let spooled = 0;
    const body = fc.oneof(
      json.map((text) => Buffer.from(text)),
      damaged(json),
    );
    const property = fc.asyncProperty(body, fc.integer({ min: 1, max: 200 }), async (bytes, size) => {
      const [filter, passed] = [new FileFilter(40), []];
      for (const piece of inPieces(bytes, Math.max(size, bytes.length >> 10)))
        passed.push(await filter.add(piece));
      const update = await read(Buffer.concat(passed), filter);
      const parts = update ? partsIn(update) : [];
      spooled += parts.filter(({ stored }) => stored).length;
      await inlineSpooled(parts);
      expect(update).toEqual(await read(bytes));
    });
    const withTab = Buffer.from(`{"message":{"parts":[{"data":{"raw":"\t${BASE64}"}}]}}`);
    await check(1500, property, { examples: [[withTab, 200]] });
    expect(spooled).toBeGreaterThan(100);
  },
  LIMIT_MS,
);
