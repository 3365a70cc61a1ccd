import { once } from 'node:events';
import { describe, expect, test } from '@jest/globals';
import { Queue } from 'bullmq';
import { resultOf } from '../../../src/index.js';
import { taskSubject } from '../../../src/tasks/arrival.js';
import { SDKS, startAgent } from '../../support/agents.js';
import { freePort } from '../../support/http.js';
import { withAgent } from '../../support/inbox.js';
import { terminalOf } from '../../support/pushes.js';
import { chunk03, httpAnswer, openStream, rpcError, standIn, task03 } from '../../support/stand-in.js';
import { eventually, until } from '../../support/until.js';
import { dripping, joiner, WORDS } from '../../support/words.js';

const unreachable = async () => ({ publicUrl: `http://127.0.0.1:${await freePort()}` });
const metric = async (inbox, name) =>
  Number(new RegExp(`^a2a_inbox_${name}\\S* (\\d+)`, 'm').exec(await inbox.metrics())?.[1]);

describe.each(SDKS.flatMap((version) => ['JSONRPC', 'HTTP+JSON'].map((binding) => [version, binding])))(
  'SDK %s over %s',
  (version, binding) => {
    test('a stream supplies the chunks, each once', async () => {
      const { scripts, goOn } = dripping();
      const { inbox, eventsOf } = await withAgent(
        await startAgent(version, { binding, push: false, streaming: true, scripts }),
      );
      const { handlers, held } = joiner();
      await inbox.subscribe('page', handlers);
      const sent = await inbox.send('live', 'drip');
      await until(async () => (await inbox.tasks.get(sent)).push.mode === 'streaming');
      goOn();
      expect(await inbox.waitFor(sent)).toMatchObject({ confirmed: true });
      await eventually(() => expect(held.at(-1)).toBe(WORDS));
      expect(held.filter((text) => !WORDS.startsWith(text))).toEqual([]);
      expect(
        (await eventsOf(sent)).filter(({ source, append }) => source === 'stream' && append).length,
      ).toBeGreaterThan(0);
      await eventually(async () => expect(await metric(inbox, 'open_streams')).toBe(0));
    });
  },
);

test.each(SDKS)(
  'with a stream and pushes together, a handler holds only prefixes (SDK %s)',
  async (version) => {
    // The push comes first for the first task. For the second, the agent's pushes are held back until it streams.
    for (const streamsFirst of [false, true]) {
      const { scripts, goOn } = dripping({ isSilentAtFirst: streamsFirst });
      let gate = Promise.resolve();
      let openGate;
      if (streamsFirst) gate = new Promise((resolve) => (openGate = resolve));
      const agent = await startAgent(version, { streaming: true, scripts });
      const { inbox } = await withAgent(agent, {}, { verify: () => gate.then(() => true) });
      const { handlers, held } = joiner();
      await inbox.subscribe('page', handlers);
      const sent = await inbox.send('live', 'drip');
      if (streamsFirst) await until(async () => (await inbox.tasks.get(sent)).push.mode === 'streaming');
      openGate?.();
      goOn();
      expect(resultOf(await inbox.waitFor(sent)).text).toBe(WORDS);
      await eventually(() => expect(held.at(-1)).toBe(WORDS));
      expect(held.filter((text) => !WORDS.startsWith(text))).toEqual([]);
    }
  },
);

describe('updates: auto', () => {
  test('streams while pushes cannot arrive, through a question, and says why', async () => {
    const agent = await startAgent('1.x', { streaming: true });
    const { inbox } = await withAgent(agent, {}, await unreachable());
    const sent = await inbox.send('live', 'held');
    await eventually(async () =>
      expect((await inbox.tasks.get(sent)).push).toEqual({
        mode: 'streaming',
        reason: expect.stringContaining('PUBLIC_URL'),
      }),
    );
    agent.release();
    expect(resultOf(await inbox.waitFor(sent)).text).toBe('100!');

    let task = await inbox.waitFor(await inbox.send('live', 'ask'));
    await eventually(async () => expect(await metric(inbox, 'open_streams')).toBe(0));
    for (const city of ['Paris', 'Rome']) task = await inbox.waitFor(await inbox.reply(task, city));
    expect(resultOf(task).text).toBe('Paris and Rome');
  });

  test('polls promptly where there is no stream either', async () => {
    const agent = await startAgent('1.x');
    const { inbox, runtime } = await withAgent(agent, {}, await unreachable());
    const sent = await inbox.send('live', 'held');
    const { task } = await until(() => runtime.store.subjects.head(taskSubject('live', sent.taskId)));
    expect(task.polling.at - Date.now()).toBeLessThan(10_000);
    expect((await inbox.tasks.get(sent)).push.reason).toContain('polled too');
    agent.release();
    expect((await inbox.waitFor(sent)).state).toBe('completed');
  });

  test('opens no stream once a push of the agent has arrived', async () => {
    const agent = await startAgent('1.x', { streaming: true });
    const { inbox } = await withAgent(agent);
    await inbox.waitFor(await inbox.send('live', 'chunks'));
    await until(async () => (await inbox.agents.get('live')).stats.lastPushAt);
    const sent = await inbox.send('live', 'held');
    agent.release();
    expect((await inbox.waitFor(sent)).push).toEqual({ mode: 'inline' });
    expect(
      agent.calls.filter(({ body }) => body?.method === 'SubscribeToTask' && body.params.id === sent.taskId),
    ).toEqual([]);
  });
});

describe('a bad stream', () => {
  const opened = (then) => async (_params, request, response) => {
    const emit = openStream(request, response);
    emit(task03('t', 'working', { texts: ['one '] }));
    await then(response, emit);
  };
  const stall = (response) => once(response, 'close');

  test.each([
    ['is cut', opened((response) => void response.write('data: {"jsonrpc', () => response.destroy()))],
    ['ends early', opened(() => undefined)],
    ['stalls', opened(stall)],
    [
      'sends garbage',
      opened(
        (response, emit) => (
          response.write('data: <html>\n\n'),
          emit(chunk03('t', 'three')),
          stall(response)
        ),
      ),
    ],
    [
      'sends too much',
      opened(
        (response, emit) => (
          emit(chunk03('t', 'x'.repeat(200_000))),
          emit(chunk03('t', 'three')),
          stall(response)
        ),
      ),
    ],
    ['is refused', () => rpcError(-32_004, 'Streaming is not supported')],
    ['meets a 502', () => httpAnswer(502)],
  ])('that %s still lets the task end right, with no hot loop', async (_name, subscribe) => {
    const isOver = () => agent.callsOf('subscribe').length > 0;
    const agent = await standIn({
      streaming: true,
      subscribe,
      send: () => task03('t', 'working'),
      get: () =>
        isOver() ? task03('t', 'completed', { texts: ['one ', 'two ', 'three'] }) : task03('t', 'working'),
    });
    const { inbox, eventsOf } = await withAgent(
      agent,
      { updates: 'stream', pollAfterMs: 1000 },
      { maxBodyBytes: 100_000 },
    );
    const { handlers, held } = joiner();
    await inbox.subscribe('page', handlers);
    const sent = await inbox.send('live', 'Hello');
    expect(resultOf(await inbox.waitFor(sent)).text).toBe('one two three');
    await eventually(() => expect(held.at(-1)).toBe('one two three'));
    expect(held.filter((text) => !'one two three'.startsWith(text))).toEqual([]);
    expect(terminalOf(await eventsOf(sent))).toHaveLength(1);
    expect(agent.callsOf('subscribe').length).toBeLessThanOrEqual(5);
  });

  test('that its agent closes counts as a break, and not as a fault of the inbox', async () => {
    const working = () => task03('t', 'working');
    const subscribe = opened(() => undefined);
    const agent = await standIn({ streaming: true, send: working, get: working, subscribe });
    const { inbox, logs } = await withAgent(agent, { updates: 'stream' });
    await inbox.send('live', 'Hello');
    await until(
      async () => (await metric(inbox, 'stream_breaks_total')) > 0 || logs.some(({ stack }) => stack),
    );
    expect(logs.filter(({ stack }) => stack)).toEqual([]);
  });

  test('that is refused for good leaves the reason on the task', async () => {
    const working = () => task03('t', 'working');
    const { inbox } = await withAgent(await standIn({ streaming: true, send: working, get: working }), {
      updates: 'stream',
    });
    const sent = await inbox.send('live', 'Hello');
    await eventually(async () =>
      expect((await inbox.tasks.get(sent)).push).toEqual({
        mode: 'polling',
        reason: expect.stringContaining('Method not found'),
      }),
    );
    expect(await metric(inbox, 'stream_breaks_total')).toBe(1);
  });
});

test('on A2A 0.3, a server that a subscriber may harm is polled', async () => {
  const agent = await standIn({
    streaming: true,
    send: () => task03('t', 'working'),
    get: () => task03('t', agent.callsOf('get').length > 2 ? 'completed' : 'working'),
  });
  const { inbox } = await withAgent(agent);
  expect((await inbox.waitFor(await inbox.send('live', 'Hello'))).push).toEqual({
    mode: 'polling',
    reason: expect.stringContaining('store each chunk twice'),
  });
  expect(agent.callsOf('subscribe')).toEqual([]);
});

test('an Express in front does not make such a server count as safe', async () => {
  const agent = await standIn({
    streaming: true,
    before: (_request, response) => void response.setHeader('x-powered-by', 'Express'),
    send: () => task03('t', 'working'),
    get: ({ id }) => (id === 't' ? task03('t', 'working') : rpcError(-32_001, 'Task not found')),
  });
  const { inbox } = await withAgent(agent);
  const sent = await inbox.send('live', 'Hello');
  await eventually(async () =>
    expect((await inbox.tasks.get(sent)).push.reason).toContain('store each chunk twice'),
  );
  expect(agent.callsOf('subscribe')).toEqual([]);
});

test.each(['event: ping\ndata: {}', 'event: heartbeat\ndata: alive', 'data: {}'])(
  'a stream goes on past %j',
  async (ping) => {
    const agent = await standIn({
      streaming: true,
      send: () => task03('t', 'working'),
      get: () => task03('t', 'working'),
      subscribe(_params, request, response) {
        const emit = openStream(request, response);
        emit(task03('t', 'working', { texts: ['one '] }));
        response.write(`${ping}\n\n`);
        emit(chunk03('t', 'two'));
        return once(response, 'close');
      },
    });
    const { inbox } = await withAgent(agent, { updates: 'stream' });
    const sent = await inbox.send('live', 'Hello');
    await eventually(async () => expect(resultOf(await inbox.tasks.get(sent)).text).toBe('one two'));
    expect(agent.callsOf('subscribe')).toHaveLength(1);
  },
);

test('an HTTP+JSON server that takes :subscribe only by GET is streamed', async () => {
  function intercept(request, response, next) {
    if (!request.path.endsWith(':subscribe')) return next();
    if (request.method !== 'GET') return response.sendStatus(405);
    request.method = 'POST';
    return next();
  }
  const agent = await startAgent('1.x', { binding: 'HTTP+JSON', push: false, streaming: true, intercept });
  const { inbox } = await withAgent(agent);
  const sent = await inbox.send('live', 'held');
  await eventually(async () => expect((await inbox.tasks.get(sent)).push.mode).toBe('streaming'));
  agent.release();
  expect(resultOf(await inbox.waitFor(sent)).text).toBe('100!');
});

test('tasks beyond the cap on streams are polled', async () => {
  // The streamed tasks stay open, or their places would go to the others.
  let polled = [];
  const agent = await standIn({
    streaming: true,
    send: ({ message }) => task03(message.messageId, 'working'),
    get: ({ id }) => task03(id, polled.some(({ taskId }) => taskId === id) ? 'completed' : 'working'),
    subscribe: ({ id }, request, response) => (
      openStream(request, response)(task03(id, 'working')),
      once(response, 'close')
    ),
  });
  const { inbox } = await withAgent(agent, { updates: 'stream' }, { env: { INBOX_MAX_STREAMS: '2' } });
  const sent = await Promise.all([1, 2, 3, 4].map(() => inbox.send('live', 'Hello')));
  const idsIn = (name) => new Set(agent.callsOf(name).map(({ params }) => params.id));
  await until(
    () =>
      idsIn('subscribe').size >= 2 &&
      sent.every(({ taskId }) => idsIn('subscribe').has(taskId) || idsIn('get').has(taskId)),
  );
  expect(idsIn('subscribe').size).toBe(2);
  polled = sent.filter(({ taskId }) => !idsIn('subscribe').has(taskId));
  for (const each of polled)
    expect(await inbox.waitFor(each)).toMatchObject({ state: 'completed', push: { mode: 'polling' } });
});

test('a stream that has told of the end is not opened again while that news waits to be applied', async () => {
  const working = () => task03('t', 'working');
  let emit;
  const subscribe = (_params, request, response) => {
    emit = openStream(request, response);
    emit(working());
    return once(response, 'close');
  };
  const agent = await standIn({ streaming: true, send: working, get: working, subscribe });
  const { inbox, runtime } = await withAgent(agent, { updates: 'stream' });
  const sent = await inbox.send('live', 'Hello');
  await until(async () => (await inbox.tasks.get(sent)).push.mode === 'streaming');

  const { db } = runtime.store;
  const queue = new Queue('apply', {
    connection: db.connection.client,
    prefix: db.partitionFor(taskSubject('live', 't')).queuePrefix,
  });
  await queue.pause();
  await queue.close();
  emit(task03('t', 'completed'));
  await until(async () => (await metric(inbox, 'open_streams')) === 0);
  expect(agent.callsOf('subscribe')).toHaveLength(1);
});
