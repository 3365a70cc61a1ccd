import { expect, test } from '@jest/globals';
import { startAgent } from '../support/agents.js';
import { moveClock } from '../support/clock.js';
import { envFor, withAgent } from '../support/inbox.js';
import { spawnService } from '../support/processes.js';
import { quickStandIn } from '../support/stand-in.js';
import { eventually, until } from '../support/until.js';
import { dripping, joiner, WORDS } from '../support/words.js';

const workerFor = (options) =>
  spawnService({ args: ['--role', 'worker'], env: { ...envFor(options), INBOX_AGENT_TIMEOUT_MS: '3000' } });

test('the stream of a killed worker is taken over, and a handler holds only prefixes', async () => {
  const { scripts, goOn } = dripping({ stops: [5, 10, 20] });
  const agent = await startAgent('1.x', { push: false, streaming: true, scripts });
  const { inbox, options } = await withAgent(agent, {}, { roles: ['ingest'], speed: 1 });
  const streams = () => agent.calls.filter(({ body }) => body?.method === 'SubscribeToTask').length;
  const { handlers, held } = joiner();
  await inbox.subscribe('page', handlers);
  const first = await workerFor(options);
  const sent = await inbox.send('live', 'drip');
  await until(async () => (await inbox.tasks.get(sent)).push.mode === 'streaming');
  goOn();
  await until(() => held.at(-1)?.includes('w7'));
  await first.stop('SIGKILL');
  goOn();
  await moveClock(options);
  await workerFor(options);
  await until(() => streams() === 2);
  goOn();
  expect(await inbox.waitFor(sent)).toMatchObject({ confirmed: true, push: { mode: 'streaming' } });
  await eventually(() => expect(held.at(-1)).toBe(WORDS));
  expect(held.filter((text) => !WORDS.startsWith(text))).toEqual([]);
});

test('a worker that dies during a send leaves unknown, never a second send', async () => {
  const agent = await quickStandIn();
  const { send } = agent;
  agent.send = () => new Promise(() => undefined);
  const { inbox, options } = await withAgent(agent, { maxOpenTasks: 1 }, { roles: ['ingest'], speed: 1 });
  const first = await workerFor(options);
  await inbox.send('live', 'Hello', { queue: true, messageId: 'cut' });
  const next = await inbox.send('live', 'Hello', { queue: true, messageId: 'next' });
  await until(() => agent.callsOf('send').length === 1);
  await first.stop('SIGKILL');
  agent.send = send;
  await moveClock(options);
  await workerFor(options);
  expect((await inbox.waitFor(next)).state).toBe('completed');
  expect((await inbox.requests.get('live', 'cut')).status).toBe('unknown');
  expect(agent.callsOf('send').map(({ params }) => params.message.messageId)).toEqual(['cut', 'next']);
});
