import { writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { isSend, startAgent } from '../support/agents.js';
import { tempFolder } from '../support/cleanup.js';
import { envFor, withAgent } from '../support/inbox.js';
import { cli } from '../support/processes.js';

test('a group is created from a file as Windows saves it, waited for, listed and erased', async () => {
  const { options } = await withAgent(await startAgent());
  const [env, cwd] = [envFor(options), tempFolder()];
  const groups = (...args) => cli(['groups', ...args], { env, cwd });
  const members = { one: { agent: 'live', text: 'echo Zürich' }, two: { agent: 'live', text: 'fail' } };
  writeFileSync(`${cwd}/trip.json`, `\ufeff${JSON.stringify({ members })}\r\n`, 'utf16le');
  writeFileSync(`${cwd}/cut.json`, '{"members": ');
  expect(await groups('create', 'g', 'cut.json')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('cut.json: is not valid JSON'),
  });
  expect(await groups('create', 'g', 'trip.json', '--wait')).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(
      /^Group g is failed\.\n.*\none .* completed .* echo Zürich\ntwo .* failed .* It broke\.\n$/,
    ),
  });
  expect((await groups('list')).stdout).toMatch(/\ng +failed +1 of 2/);
  expect((await groups('delete', 'g')).stdout).toBe('Erased.\n');
});

test('an unknown request is told of, sent again and canceled', async () => {
  let isDown = true;
  const intercept = (request, response, next) =>
    isDown && isSend(request) ? response.sendStatus(502) : next();
  const env = envFor((await withAgent(await startAgent('1.x', { intercept }))).options);
  const run = (line) => cli(line.split(' '), { env });
  expect(await run('send live held --message-id m --wait --timeout-ms 1')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('a2a-inbox queue resend live m'),
  });
  isDown = false;
  expect((await run('queue resend live m')).code).toBe(0);
  expect((await run('queue cancel live m')).code).toBe(0);
  expect(JSON.parse((await run('outcome live m --wait --json')).stdout)).toMatchObject({ state: 'canceled' });
});
