// What the inbox learns about pushes, tested on the newest Python SDK. It waits for each push, and pushes no crash.
import { beforeAll, expect, test } from '@jest/globals';
import { resultOf } from '../../../src/index.js';
import { eventually } from '../../support/until.js';
import { SERVERS } from '../servers.js';
import { startAgent } from './agent.js';
import { playFirstTask, pushesOf, withHangingPushes, withWorkingPushes } from './inboxes.js';
import { CRASH, flyTo } from './prompts.js';

/** Without an early poll, a task that relies on pushes is first polled after this silence. */
const SILENCE_MS = 60_000;

let agent;
beforeAll(async () => {
  agent = await startAgent(SERVERS.python);
});

test.concurrent('after five tasks have ended with no push, a send offers no webhook', async () => {
  const { inbox, add, outcome, hangingPushesOf } = await withHangingPushes();
  const name = await add(agent);
  const fly = async () => {
    const { task } = await outcome(await inbox.send(name, flyTo('Paris')));
    expect(resultOf(task).text).toBe('Flight 224 to Paris');
    return task;
  };

  for (const task of await Promise.all(Array.from({ length: 5 }, fly)))
    expect(hangingPushesOf(task)).not.toEqual([]);

  const next = await fly();
  expect(['streaming', 'polling']).toContain(next.push.mode);
  expect(hangingPushesOf(next)).toEqual([]);
});

test.concurrent('an early poll finds the crash of a task that relies on pushes', async () => {
  const stage = await withWorkingPushes();
  const { inbox, add, outcome } = stage;
  const name = await add(agent);
  const first = await playFirstTask({ ...stage, agent, name });
  await eventually(async () => expect(await pushesOf(inbox, first)).not.toEqual([]));

  const sent = await inbox.send(name, CRASH);
  const event = await outcome(sent);
  expect(event).toMatchObject({ type: 'task.failed', source: 'poll', task: { push: { mode: 'inline' } } });
  expect(Date.parse(event.at) - Date.parse(sent.createdAt)).toBeLessThan(SILENCE_MS * 0.75);
});
