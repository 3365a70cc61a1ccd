import { readdirSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { brokenLinksIn, read } from '../support/docs.js';
import { ROOT } from '../support/processes.js';

test('the package depends on exactly what its code imports', () => {
  const files = readdirSync(`${ROOT}dist`, { recursive: true }).filter((name) =>
    /^(src|workers)\/.*\.js$/.test(name),
  );
  const imports = files.flatMap((name) => [
    ...read(`dist/${name}`).matchAll(/(?:from |import\()'((?:@[\w-]+\/)?[\w-]+)[/']/g),
  ]);
  const imported = new Set(imports.map(([, name]) => name));
  imported.delete('a2a-inbox');
  expect([...imported].sort()).toEqual(Object.keys(JSON.parse(read('package.json')).dependencies));
});

test('every link between the docs leads somewhere', () => expect(brokenLinksIn(ROOT)).toEqual([]));

test("the declarations keep the doc comments of records' fields", () =>
  expect(read('dist/src/tasks/records.d.ts')).toMatch(/\*\/\s+confirmed:/));

test("the console's bundle has no zod", () =>
  expect(read('dist/console/assets/licenses.txt')).not.toMatch(/^zod$/m));
