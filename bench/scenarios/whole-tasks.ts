// The whole way: a send, the agent's pushes, the confirming fetch, and the handler.
import { once } from 'node:events';
import { request } from 'node:http';
import { resultOf } from '../../src/index.js';
import { cleanUp } from '../../test/support/cleanup.js';
import { chunk03, standIn, task03 } from '../../test/support/stand-in.js';
import { median, medians, percentile, show } from '../figures.js';
import { clock } from '../load.js';
import { startOurs } from '../receivers.js';

const TASKS = 2000;
const AT_ONCE = 64;

async function startPushingAgent() {
  const ended = new Set();
  const current = (id) => (ended.has(id) ? task03(id, 'completed', { texts: [id] }) : task03(id, 'working'));
  async function play(id, { url, token }) {
    const push = async (body) => {
      const sent = request(url, { method: 'POST', headers: { 'x-a2a-notification-token': token } });
      const [response] = await once(sent.end(JSON.stringify(body)), 'response');
      await once(response.resume(), 'end');
    };
    await push(chunk03(id, id, false));
    ended.add(id);
    await push({ kind: 'status-update', taskId: id, contextId: 'ctx', status: { state: 'completed' } });
  }
  return standIn({
    push: true,
    send({ message: { messageId }, configuration }) {
      void play(messageId, configuration.pushNotificationConfig);
      return current(messageId);
    },
    get: ({ id }) => current(id),
  });
}

async function measure(config) {
  const { inbox } = await startOurs();
  await inbox.agents.set('live', { url: (await startPushingAgent()).url, updates: 'push', ...config });
  const waiting = new Map();
  await inbox.subscribe('clock', { 'task.completed': ({ task }) => waiting.get(task.taskId)(task) });

  async function run(name, count) {
    const [times, startedAt] = [[], clock()];
    let [next, right] = [0, 0];
    const lane = async () => {
      while (next < count) {
        const [messageId, sentAt] = [`${name}-${(next += 1)}`, clock()];
        const ending = new Promise((resolve) => waiting.set(messageId, resolve));
        const [task] = await Promise.all([ending, inbox.send('live', 'Go', { messageId })]);
        times.push(clock() - sentAt);
        if (task.confirmed && resultOf(task).text === messageId) right += 1;
      }
    };
    await Promise.all(Array.from({ length: AT_ONCE }, lane));
    const rate = (1000 * count) / (clock() - startedAt);
    return { 'tasks/s': rate, 'p50 ms': percentile(times, 0.5), 'p99 ms': percentile(times, 0.99), right };
  }
  await run('warm', 500);
  return run('task', TASKS).finally(cleanUp);
}

/** The highest `maxPollsPerSecond`, which no run comes near, stands for no limit. */
const NO_LIMIT = { maxPollsPerSecond: 10_000 };

export async function wholeTasks({ rounds }: { rounds: number }): Promise<void> {
  const results = [];
  // Side by side, so that a slow minute of the machine slows both.
  for (let round = 0; round < rounds; round += 1)
    results.push({ defaults: await measure({}), unlimited: await measure(NO_LIMIT) });
  show(`${TASKS} tasks from send to handler, ${AT_ONCE} at a time (medians of the rounds)`, {
    defaults: medians(results.map(({ defaults }) => defaults)),
    'no limit': medians(results.map(({ unlimited }) => unlimited)),
  });
  const ratio = median(results.map(({ defaults, unlimited }) => unlimited['tasks/s'] / defaults['tasks/s']));
  console.log(`With the defaults, they take ${ratio.toFixed(2)} times as long as with no limit.`);
}
