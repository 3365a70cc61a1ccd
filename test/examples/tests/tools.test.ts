import { expect, test } from '@jest/globals';
import { NODE } from '../../frameworks/install.js';
import { bookFlight, startKit } from '../../support/kit.js';
import { launch, run } from '../../support/processes.js';
import { copyExample } from './copy.js';

test('a model of the Vercel AI SDK calls the agent, answers its question, and gets the result', async () => {
  const { inbox, agent } = await startKit(bookFlight);
  const args = ['--import', './fake-model.js', 'app.js', agent.url, 'fake', 'I want to fly'];
  const ran = await run(NODE, args, {
    cwd: copyExample('ai-sdk', 'fake-model.js'),
    env: { ...inbox.env, LOG_LEVEL: 'warn' },
  });
  expect(ran).toEqual({ code: 0, stdout: 'It is completed: Flight to Paris\n', stderr: '' });
  expect(agent.messages.map(({ text }) => text)).toEqual(['Book me a flight', 'Paris']);
});

test('an MCP client asks, answers, and waits again for a task that outlasts a call', async () => {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const { inbox, agent } = await startKit(async (task) => {
    const flight = await bookFlight(task);
    return released.then(() => flight);
  });
  const options = { cwd: copyExample('mcp', 'mcp-client.js'), env: { ...inbox.env, WAIT_MS: '200' } };
  const client = launch(NODE, ['mcp-client.js', agent.url], options);
  await client.prints(/Which city\?\nThe answer is open\n/);
  release();
  await client.prints(/completed: Flight to Paris\n/);
  expect([await client.exited, client.stderr]).toEqual([0, '']);
});
