// A batch of queued tasks for three awkward agents, while workers are killed.
import { setTimeout as sleep } from 'node:timers/promises';
import { resultOf } from '../../src/index.js';
import { cleanUp } from '../../test/support/cleanup.js';
import { freePort } from '../../test/support/http.js';
import { openStream, rpcError, standIn, task03 } from '../../test/support/stand-in.js';
import { inLanes, until } from '../../test/support/until.js';
import { startFleet } from '../chaos/fleet.js';
import { show } from '../figures.js';

const TASKS = 1000;
const TASK_MS = 200;
const DOWN_MS = 60_000;
const KILL_EVERY_MS = 9000;
const AGENTS = {
  narrow: { maxOpenTasks: 5 },
  late: { maxSendsPerSecond: 20 },
  streaming: { updates: 'stream' },
};

/** An agent that takes a moment to answer a send, so that kills meet open calls. `starts` has each send's time. */
async function startVendor(options) {
  const [starts, begun] = [[], new Map()];
  const isOver = (id) => performance.now() - begun.get(id) >= TASK_MS;
  const current = (id) => (isOver(id) ? task03(id, 'completed', { texts: [id] }) : task03(id, 'working'));
  const vendor = { starts, begun, mostOpen: 0 };
  await standIn({
    ...options,
    async send({ message: { messageId } }) {
      starts.push(performance.now());
      begun.set(messageId, performance.now());
      vendor.mostOpen = Math.max(vendor.mostOpen, [...begun.keys()].filter((id) => !isOver(id)).length);
      await sleep(50);
      return current(messageId);
    },
    get: ({ id }) => (begun.has(id) ? current(id) : rpcError(-32_001, 'Task not found')),
    async subscribe({ id }, request, response) {
      const emit = openStream(request, response);
      emit(current(id));
      await until(() => isOver(id));
      emit(current(id));
    },
  });
  return vendor;
}

export async function batch() {
  const fleet = await startFleet({
    each: 2,
    appendfsync: 'everysec',
    env: { INBOX_AGENT_TIMEOUT_MS: '10000' },
  });
  const { inbox } = fleet;
  const names = Object.keys(AGENTS);
  const ports = {};
  for (const name of names) {
    ports[name] = await freePort();
    await inbox.agents.set(name, { url: `http://127.0.0.1:${ports[name]}`, ...AGENTS[name] });
  }
  const vendors = {
    narrow: await startVendor({ port: ports.narrow }),
    streaming: await startVendor({ port: ports.streaming, streaming: true }),
  };
  const comingUp = sleep(DOWN_MS).then(async () => (vendors.late = await startVendor({ port: ports.late })));

  let kills = 0;
  const stopKilling = new AbortController();
  const killing = (async () => {
    for (let pause = 1000; await sleep(pause, true, stopKilling).catch(() => false); pause = KILL_EVERY_MS) {
      const worker = fleet.of('worker')[(kills += 1) % 2];
      await worker.stop('SIGKILL');
      await worker.start();
    }
  })();
  const start = performance.now();
  const queued = await inLanes(TASKS, (index) => inbox.send(names[index % 3], 'Go', { queue: true }));
  const isDone = ({ tasks, requests }) => tasks.open + requests.queued + requests.pending === 0;
  await until(async () => isDone(await inbox.counts()), 900_000).finally(() => stopKilling.abort());
  const seconds = Math.round((performance.now() - start) / 1000);
  await Promise.all([killing, comingUp]);

  const outcomes = await inLanes(TASKS, async (index) => {
    const { agent, messageId } = queued[index];
    const request = await inbox.requests.get(agent, messageId);
    const isRight =
      request.status === 'answered' && resultOf(await inbox.waitFor(request)).text === messageId;
    return `${agent} ${isRight ? 'right' : request.status}`;
  });
  const rowOf = (name) => {
    const { starts, begun, mostOpen } = vendors[name];
    const count = (outcome) => outcomes.filter((each) => each === `${name} ${outcome}`).length;
    const inASecond = starts.map(
      (from) => starts.filter((time) => time >= from && time < from + 1000).length,
    );
    return {
      queued: queued.filter(({ agent }) => agent === name).length,
      'right result': count('right'),
      unknown: count('unknown'),
      'sent twice': starts.length - begun.size,
      'most open': mostOpen,
      'most in a second': Math.max(...inASecond),
    };
  };
  show(
    `${TASKS} queued tasks, in ${seconds} s, with ${kills} workers killed`,
    Object.fromEntries(names.map((name) => [name, rowOf(name)])),
  );
  await cleanUp();
}
