import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { pathToFileURL } from 'node:url';
import { expect, test } from '@jest/globals';
import { tempFolder } from '../support/cleanup.js';
import { brokenLinksIn, read } from '../support/docs.js';
import { envFor, freshOptions } from '../support/inbox.js';
import { ROOT, run } from '../support/processes.js';

test('the package depends on exactly what its code imports', () => {
  const imports = readdirSync(`${ROOT}dist/bundle`).flatMap((name) => [
    ...read(`dist/bundle/${name}`).matchAll(/(?: from |\bimport\()"((?:@[\w-]+\/)?[\w-]+)[/"]/g),
  ]);
  const imported = new Set(imports.map(([, name]) => name).filter((name) => !isBuiltin(name)));
  const { dependencies, peerDependencies } = JSON.parse(read('package.json'));
  expect([...imported].sort()).toEqual(Object.keys({ ...dependencies, ...peerDependencies }).sort());
});

test('a program that only subscribes loads no package for sending, serving or signing', async () => {
  const cwd = tempFolder();
  const hooks = `import { appendFileSync } from 'node:fs';
export const resolve = (name, context, next) => (appendFileSync('loaded', name + '\\n'), next(name));`;
  const program = `import { register } from 'node:module';
register('./hooks.mjs', import.meta.url);
const { createInbox } = await import('${pathToFileURL(`${ROOT}dist/bundle/index.js`).href}');
const inbox = await createInbox();
await inbox.subscribe('app', { '*': () => {} });
await inbox.close();`;
  writeFileSync(`${cwd}/hooks.mjs`, hooks);
  writeFileSync(`${cwd}/app.mjs`, program);
  const env = envFor(await freshOptions());
  expect(await run(process.execPath, ['app.mjs'], { cwd, env })).toMatchObject({ code: 0, stderr: '' });
  const loaded = readFileSync(`${cwd}/loaded`, 'utf8').split('\n');
  const { dependencies, peerDependencies } = JSON.parse(read('package.json'));
  expect(
    Object.keys({ ...dependencies, ...peerDependencies }).filter((name) => loaded.includes(name)),
  ).toEqual(['@opentelemetry/api', 'bullmq', 'dotenv', 'ioredis', 'msgpackr', 'pino', 'zod']);
});

test('the licences of bundled libraries travel with them', () =>
  expect(read('dist/bundle/licenses.txt')).toMatch(/^prom-client\n\n\s*Apache License/m));

test('every link between the docs leads somewhere', () => expect(brokenLinksIn(ROOT)).toEqual([]));

test("the declarations keep the doc comments of records' fields", () =>
  expect(read('dist/src/tasks/records.d.ts')).toMatch(/\*\/\s+confirmed:/));

test("the console's bundle has no zod", () =>
  expect(read('dist/console/assets/licenses.txt')).not.toMatch(/^zod$/m));
