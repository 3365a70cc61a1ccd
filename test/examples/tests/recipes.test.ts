// Runs each program of docs/recipes.md as it stands there, beside a real inbox and a real agent.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { tempFolder } from '../../support/cleanup.js';
import { snippets } from '../../support/docs.js';
import { bookFlight, startKit } from '../../support/kit.js';
import { launch, ROOT, run } from '../../support/processes.js';
import { until } from '../../support/until.js';

const recipes = snippets('docs/recipes.md', 'js');
const [receive, wait, announce, answer, sideBySide, customers] = recipes;

async function setUp(code, script = bookFlight) {
  const { inbox, agent } = await startKit(script);
  const cwd = tempFolder();
  mkdirSync(`${cwd}/node_modules`);
  symlinkSync(ROOT, `${cwd}/node_modules/a2a-inbox`);
  symlinkSync(`${ROOT}node_modules/@a2a-js`, `${cwd}/node_modules/@a2a-js`);
  writeFileSync(`${cwd}/recipe.mjs`, code);
  const options = { cwd, env: { ...inbox.env, INBOX_URL: inbox.url, LOG_LEVEL: 'warn' } };
  const start = () => launch(process.execPath, ['recipe.mjs', agent.url], options);
  return { inbox, agent, options, start };
}

async function outputOf(program) {
  expect({ code: await program.exited, stderr: program.stderr }).toEqual({ code: 0, stderr: '' });
  return program.stdout;
}

test('each recipe is short, and is run here', () => {
  expect(recipes).toHaveLength(6);
  for (const code of recipes) expect(code.trimEnd().split('\n').length).toBeLessThanOrEqual(20);
});

test('receive pushes', async () => {
  const { inbox, start } = await setUp(receive);
  const program = start();
  await program.prints(/Order 7: task.input-required/);
  await inbox.reply(await inbox.next('task.input-required'), 'Paris');
  await program.prints(/Order 7: task.completed/);

  const { items } = await inbox.notifications.list({ agent: 'shop', source: 'push', verdict: 'applied' });
  expect(items).not.toEqual([]);
  expect(program.stdout.match(/input-required|completed/g)).toEqual(['input-required', 'completed']);
  expect(program.stderr).toBe('');
});

test.each([
  ['a question', bookFlight, 'completed: Flight to Paris\n'],
  ['a result at once', () => 'Flight 214', 'completed: Flight 214\n'],
  ['a failure', () => Promise.reject(new Error('No seats')), expect.stringMatching(/^failed: .*No seats/)],
])('send and wait, for %s', async (_, script, printed) => {
  const { start } = await setUp(wait, script);
  expect(await outputOf(start())).toEqual(printed);
});

test('ask a person, who answers', async () => {
  const { agent, options, start } = await setUp(announce);
  const program = start();
  await program.prints(/Please answer: Which city\?/);

  writeFileSync(`${options.cwd}/answer.mjs`, answer);
  const person = await run('sh', ['-c', 'echo Rome | "$0" answer.mjs', process.execPath], options);
  expect(person).toEqual({ code: 0, stdout: 'Which city? ', stderr: '' });
  await program.prints(/Done: Flight to Rome/);
  expect(agent.messages.map(({ text }) => text)).toEqual(['Book me a flight', 'Rome']);
});

test('ask a person, who does not answer for a day', async () => {
  const { inbox, start } = await setUp(announce);
  await start().prints(/Please answer/);
  await until(async () => (await inbox.subscribers.get('questions')).backlog === 0);
  await inbox.advance(86_400_000);
  expect((await inbox.next('task.canceled')).task.state).toBe('canceled');
});

test('run tasks side by side', async () => {
  // Neither task ends before both have their city, so one after the other would never finish.
  const cities = [];
  const { agent, start } = await setUp(sideBySide, async (task) => {
    const city = await task.ask('Which city?');
    cities.push(city);
    await task.working();
    await until(() => cities.length === 2);
    return `Flight to ${city}`;
  });
  const program = start();
  await program.prints(/\n/);
  expect(program.stdout).toBe('completed Flight to Rome Flight to Oslo\n');
  expect(agent.messages).toHaveLength(4);
});

test('serve several customers', async () => {
  const { inbox, agent, start } = await setUp(customers);
  expect(await outputOf(start())).toBe('Acme sees: A flight for acme\n');
  expect(agent.messages.map(({ text }) => text)).toEqual(['A flight for acme', 'A flight for globex']);
  expect((await inbox.tasks.list()).items.map(({ labels }) => labels)).toEqual([{ customer: 'globex' }]);
});
