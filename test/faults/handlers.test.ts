import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { tempFolder } from '../support/cleanup.js';
import { LEASE_MS, moveClock } from '../support/clock.js';
import { envFor, post, startInbox } from '../support/inbox.js';
import { spawnService } from '../support/processes.js';
import { chunk, status } from '../support/pushes.js';
import { until } from '../support/until.js';

/** An inbox whose subscriber runs `body` in processes of its own, and notes each call in a file. */
async function setUp(body) {
  const service = await startInbox({ partitions: 1, speed: 1 });
  await (await service.inbox.subscribe('app', { '*': () => {} })).stop();
  const cwd = tempFolder();
  writeFileSync(`${cwd}/calls`, '');
  writeFileSync(
    `${cwd}/handlers.mjs`,
    `import { appendFileSync, existsSync } from 'node:fs';
     import { setTimeout as sleep } from 'node:timers/promises';
     const note = (text) => appendFileSync('calls', text + '\\n');
     export default { app: { '*': async ({ taskId, seq }, { attempt }) => { ${body} } } };
     export const options = { app: { retry: { attempts: 1 } } };`,
  );
  const start = () =>
    spawnService({
      args: ['--role', 'api', '--handlers', 'handlers.mjs'],
      env: envFor(service.options),
      cwd,
      ready: false,
    });
  return {
    ...service,
    cwd,
    start,
    calls: () => readFileSync(`${cwd}/calls`, 'utf8').split('\n').slice(0, -1),
    /** Starts a process after each death, and spares the test the wait for the dead one's leases. */
    async startThroughDeaths(count) {
      for (let deaths = 0; deaths < count; deaths += 1) {
        await (
          await start()
        ).exited;
        await moveClock(service.options);
      }
      await start();
    },
    isDone: async () => (await service.inbox.subscribers.get('app')).backlog === 0,
  };
}

test('an event that kills its process becomes a dead letter, and those that were in hand with it do not', async () => {
  const { inbox, push, startThroughDeaths, calls, isDone } = await setUp(
    `if (taskId !== 'poison') return sleep(300).then(() => note(taskId));
     note('attempt ' + attempt);
     process.kill(process.pid, 'SIGKILL');`,
  );
  for (const taskId of ['a', 'b', 'poison', 'y', 'z']) await push(status(taskId, 'completed'));
  await startThroughDeaths(4);
  await until(isDone);

  expect([...new Set(calls())].sort()).toEqual([
    'a',
    'attempt 1',
    'attempt 2',
    'attempt 3',
    'attempt 4',
    'b',
    'y',
    'z',
  ]);
  const died = { died: true, error: expect.stringContaining('died') };
  expect((await inbox.deadLetters.list()).items).toMatchObject([
    { event: { taskId: 'poison' }, attempts: [died, died, died, died] },
  ]);
});

const range = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => String(from + index));

test.each([
  ['at most 100 of its events', undefined, 150],
  ['no question after a later event', 240, 240],
])('a death in the middle of a task repeats %s', async (_name, question, lastSafe) => {
  const { webhook, push, startThroughDeaths, calls, isDone } = await setUp(
    `note(seq);
     if (seq === 250 && attempt === 1) process.kill(process.pid, 'SIGKILL');`,
  );
  for (let seq = 1; seq < 260; seq += 1)
    await post(webhook, seq === question ? status('t', 'input-required') : chunk('t', `${seq},`));
  await push(chunk('t', 'last'));
  await startThroughDeaths(1);
  await until(isDone);

  const again = Number(calls()[250]);
  expect(again).toBeGreaterThan(lastSafe);
  expect(calls()).toEqual([...range(1, 250), ...range(again, 260)]);
});

test('of a run that kills its process, only the event that does so becomes a dead letter', async () => {
  const { inbox, push, startThroughDeaths, calls, isDone } = await setUp(
    `if (seq === 3) process.kill(process.pid, 'SIGKILL');
     note(seq);`,
  );
  for (const text of range(1, 5)) await push(chunk('t', text));
  await startThroughDeaths(4);
  await until(isDone);

  expect([...new Set(calls())]).toEqual(['1', '2', '4', '5']);
  expect((await inbox.deadLetters.list()).items).toMatchObject([{ event: { seq: 3 } }]);
});

test.each([1, 2])(
  'a handler that blocks past its lease and then succeeds is done with, in %d processes',
  async (processes) => {
    const { inbox, options, push, cwd, start, calls, isDone } = await setUp(
      `note(process.pid);
       while (!existsSync('go-on-' + process.pid)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
       await sleep(500);`,
    );
    for (let index = 0; index < processes; index += 1) await (await start()).prints(/"Ready"/);
    await push(status('t', 'completed'));
    const blocked = await until(() => calls()[0]);
    await moveClock(options, LEASE_MS + 2000);
    await until(() => calls().length >= processes);
    writeFileSync(`${cwd}/go-on-${blocked}`, '');
    await until(isDone);
    expect(calls().length).toBeLessThanOrEqual(processes);
    expect((await inbox.deadLetters.list()).items).toEqual([]);
  },
);
