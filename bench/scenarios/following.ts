// Agents whose pushes do not come.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { resultOf } from '../../src/index.js';
import { startAgent } from '../../test/support/agents.js';
import { cleanUp, defer } from '../../test/support/cleanup.js';
import { freePort } from '../../test/support/http.js';
import { Model } from '../../test/support/model.js';
import { snapshot } from '../../test/support/pushes.js';
import { chunk03, openStream, standIn, task03 } from '../../test/support/stand-in.js';
import { inLanes, until } from '../../test/support/until.js';
import { median, megabytes, show } from '../figures.js';
import { startOurs } from '../receivers.js';

const TASK_MS = 300;
const STREAMS = 2000;

/** From the send of a short task to its handler, with a PUBLIC_URL that the agent cannot reach. */
export async function notice() {
  const { inbox } = await startOurs({ settings: { PUBLIC_URL: `http://127.0.0.1:${await freePort()}` } });
  const scripts = {
    brief: async (turn) => (
      await turn.status('working'),
      await sleep(TASK_MS),
      turn.status('completed', 'Done')
    ),
  };
  // The SDK prints a stack for each push that fails.
  const { error } = console;
  console.error = () => undefined;
  defer(() => (console.error = error));
  let onEnd;
  await inbox.subscribe('clock', { 'task.completed': () => onEnd() });
  const rows = {};
  for (const [name, streaming] of Object.entries({ stream: true, polls: false })) {
    await inbox.agents.set(name, { url: (await startAgent('1.x', { streaming, scripts })).url });
    const times = [];
    for (let round = 0; round <= 20; round += 1) {
      const start = performance.now();
      await Promise.all([new Promise((resolve) => (onEnd = resolve)), inbox.send(name, 'brief')]);
      times.push(performance.now() - start);
    }
    rows[name] = { 'first ms': times.shift(), 'median ms': median(times), 'longest ms': Math.max(...times) };
  }
  show(`From send to handler, for a task of ${TASK_MS} ms`, rows);
  await cleanUp();
}

/** How often the rules poll a task that stays silent. The hour is simulated. */
export function silence() {
  const rows = {};
  for (const [name, mode] of Object.entries({ pushes: 'inline', polls: 'polling' })) {
    const model = new Model({ url: 'http://agent' });
    const working = snapshot('t', 'working');
    model.respond(working);
    model.notice('watch', { terms: {}, push: { mode } });
    const end = model.now + 3_600_000;
    let polls = 0;
    for (; model.head.task.polling.at <= end; polls += 1) {
      model.now = model.head.task.polling.at;
      model.poll(working);
    }
    rows[name] = { polls };
  }
  show('Polls of a task that is silent for an hour, by how it is followed', rows);
}

/** One worker holds many streams at once, and then they all end together. */
export async function streams() {
  const { inbox, worker } = await startOurs();
  const open = new Map();
  const ended = new Set();
  const current = (id) =>
    task03(id, ended.has(id) ? 'completed' : 'working', { texts: ended.has(id) ? ['of ', id] : ['of '] });
  const agent = await standIn({
    streaming: true,
    send: ({ message }) => current(message.messageId),
    get: ({ id }) => current(id),
    async subscribe({ id }, request, response) {
      const emit = openStream(request, response);
      const heartbeat = setInterval(() => response.write(': alive\n\n'), 15_000);
      open.set(id, emit);
      emit(current(id));
      await once(response, 'close');
      clearInterval(heartbeat);
      open.delete(id);
    },
  });
  await inbox.agents.set('live', { url: agent.url, updates: 'stream' });
  const sent = await inLanes(STREAMS, () => inbox.send('live', 'Go'));
  await until(() => open.size === STREAMS);
  await sleep(30_000);
  const [held, holding] = [open.size, await worker()];

  for (const [id, emit] of open) {
    ended.add(id);
    emit(chunk03(id, id));
    emit({ kind: 'status-update', taskId: id, contextId: 'ctx', status: { state: 'completed' } });
  }
  const tasks = await inLanes(STREAMS, (index) => inbox.waitFor(sent[index]));
  const isRight = (task) => task.confirmed && resultOf(task).text === `of ${task.taskId}`;
  show('Streams in one worker', {
    worker: {
      'open after 30 s': held,
      openings: agent.callsOf('subscribe').length,
      'ended right': tasks.filter(isRight).length,
      'MB while holding': megabytes(holding.rss),
      'peak MB': megabytes((await worker()).peakRss),
    },
  });
  await cleanUp();
}
