// Agents that answer a send only when the work is done.
import { once } from 'node:events';
import { expect, test } from '@jest/globals';
import { resultOf } from '../../../src/index.js';
import { TIMINGS } from '../../../src/scheduling/timings.js';
import { hurry, moveClock, shorten } from '../../support/clock.js';
import { startInbox, withAgent } from '../../support/inbox.js';
import { chunk03, openStream, quickStandIn, rpcError, standIn, task03 } from '../../support/stand-in.js';
import { until } from '../../support/until.js';

const onlyBlocking = ({ message, configuration }) =>
  configuration.blocking
    ? task03(message.messageId, 'completed', { texts: ['done'] })
    : rpcError(-32_004, 'This operation is not supported');

test('an agent that refuses returnImmediately is sent to without it, by every process from then on', async () => {
  const { inbox, agent, options, runtime } = await withAgent(await quickStandIn({ send: onlyBlocking }));
  expect(resultOf(await inbox.waitFor(await inbox.send('live', 'Hello'))).text).toBe('done');
  await until(() => runtime.store.habits.get('live'));
  await (await startInbox(options)).inbox.send('live', 'Again');
  expect(agent.callsOf('send').map(({ params }) => params.configuration.blocking)).toEqual([
    false,
    true,
    true,
  ]);
});

/** An inbox that has learnt that its agent blocks. The agent's streamed task `t` stays open. */
async function withStreamingBlocker() {
  const agent = await standIn({
    streaming: true,
    state: 'working',
    send: onlyBlocking,
    get: ({ id }) => task03(id, id === 't' ? agent.state : 'completed', { texts: ['done'] }),
    cancel: () => task03('t', (agent.state = 'canceled')),
    'message/stream'(_params, request, response) {
      openStream(request, response)(task03('t', 'working'));
      return once(response, 'close');
    },
  });
  const service = await withAgent(agent, {}, { speed: 1 });
  await service.inbox.send('live', 'Hello');
  await until(() => service.runtime.store.habits.get('live'));
  return service;
}

test('an agent that blocks and streams gives its id at once, so its task can be canceled', async () => {
  const { inbox } = await withStreamingBlocker();
  const sent = await inbox.send('live', 'Long');
  await inbox.cancel(sent);
  expect(await inbox.waitFor(sent)).toMatchObject({ taskId: 't', state: 'canceled' });
});

test('its task outlives the process that sent it', async () => {
  // The sender's stream stays open, so it stops only when this has passed.
  shorten(TIMINGS.process, 'sendsTimeoutMs', 1000);
  const { inbox, agent, options } = await withStreamingBlocker();
  const sender = await startInbox({ ...options, roles: ['ingest'] });
  const sent = await sender.inbox.send('live', 'Long');
  await sender.stop();
  agent.state = 'completed';
  expect(resultOf(await hurry(options, inbox.waitFor(sent))).text).toBe('done');
});

test('an agent that does not block is never sent to by stream', async () => {
  const agent = await quickStandIn({
    streaming: true,
    send: ({ message }) => task03(message.messageId, 'working'),
  });
  const { inbox } = await withAgent(agent);
  for (const text of ['one', 'two']) await inbox.waitFor(await inbox.send('live', text));
  expect([agent.callsOf('send').length, agent.callsOf('message/stream').length]).toEqual([2, 0]);
});

test('an answer that comes as a stream unasked is read', async () => {
  function send(_params, request, response) {
    const emit = openStream(request, response);
    for (const event of [
      task03('t', 'working'),
      chunk03('t', '2', false),
      chunk03('t', '2'),
      chunk03('t', '4'),
    ])
      emit(event);
    emit({ kind: 'status-update', taskId: 't', contextId: 'ctx', status: { state: 'completed' } });
  }
  const { inbox } = await withAgent(await standIn({ send }));
  expect(resultOf(await inbox.waitFor(await inbox.send('live', 'Hello'))).text).toBe('224');
});

test('it is still sent to by stream a week later, so that no redeploy loses a task', async () => {
  shorten(TIMINGS.process, 'sendsTimeoutMs', 100);
  const { inbox, agent, options, runtime } = await withStreamingBlocker();
  const inAWeek = runtime.store.db.now() + 7 * 86_400_000;
  await moveClock(options, 7 * 86_400_000);
  await until(() => runtime.store.db.now() >= inAWeek);
  expect(await inbox.send('live', 'Long')).toMatchObject({ taskId: 't' });
  expect(agent.callsOf('message/stream')).toHaveLength(1);
});
