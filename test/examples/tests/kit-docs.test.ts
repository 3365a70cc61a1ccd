import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { tempFolder } from '../../support/cleanup.js';
import { snippets } from '../../support/docs.js';
import { ROOT, run } from '../../support/processes.js';

const [conversation, deadline] = snippets('docs/testing.md', 'js');

test.each([
  ['a conversation', conversation],
  ['a deadline', deadline],
])("the docs' test of %s is short, passes, logs nothing and ends by itself", async (_, code) => {
  expect(code.trimEnd().split('\n').length).toBeLessThan(15);
  const cwd = tempFolder();
  mkdirSync(`${cwd}/node_modules`);
  symlinkSync(ROOT, `${cwd}/node_modules/a2a-inbox`);
  writeFileSync(`${cwd}/app.test.mjs`, code);
  const { stdout, ...ended } = await run(process.execPath, ['--test-reporter=tap', 'app.test.mjs'], { cwd });
  expect(stdout).toMatch(/^# pass 1$/m);
  expect(stdout).not.toContain('"level"');
  expect(ended).toEqual({ code: 0, stderr: '' });
});
