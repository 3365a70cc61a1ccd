import { describe, expect, test } from '@jest/globals';
import { withAgent } from '../../support/inbox.js';
import { status } from '../../support/pushes.js';
import { quickStandIn, rpcError, standIn, task03 } from '../../support/stand-in.js';
import { eventually, until } from '../../support/until.js';

const CONFLICT = { code: 'message_conflict' };
const labelsUpTo = (count) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`l${index}`, 'x']));

describe('a messageId that comes again', () => {
  const acme = { labels: { customer: 'acme' } };
  const key = (value) => ({ headers: { 'x-key': value } });

  test("with other labels, or with none and other headers, does not give the first caller's task", async () => {
    const { inbox, agent, api } = await withAgent(await quickStandIn());
    const pairs = [
      [acme, { labels: { customer: 'globex' } }],
      [acme, {}],
      [{}, acme],
      [key('acme'), key('globex')],
      [key('acme'), {}],
      [{ headers: {} }, key('globex')],
      [{ ...acme, queue: true }, { labels: { customer: 'globex' } }],
    ];
    for (const [index, [first, second]] of pairs.entries()) {
      const messageId = `m${index}`;
      await inbox.waitFor(await inbox.send('live', 'Hi', { messageId, ...first }));
      await expect(inbox.send('live', 'Hi', { messageId, ...second })).rejects.toMatchObject(CONFLICT);
    }
    await api('post', '/v1/agents/live/messages', { text: 'Hi', labels: { customer: 'globex' } })
      .set('idempotency-key', 'm0')
      .expect(409, /other labels/);
    expect(agent.callsOf('send')).toHaveLength(pairs.length);
  });

  test('from the same caller is a repeat, with a renewed key or after its task has been changed', async () => {
    const { inbox, agent } = await withAgent(await quickStandIn());
    const labelled = await inbox.send('live', 'Hi', { messageId: 'a', ...acme, ...key('old') });
    const bare = await inbox.send('live', 'Hi', { messageId: 'b', ...key('old') });
    for (const sent of [labelled, bare]) {
      await inbox.waitFor(sent);
      await inbox.refine(sent, 'More', { messageId: `${sent.messageId}2` });
      for (const value of ['new', 'newer'])
        await inbox.tasks.update(sent, { labels: { stage: value }, ...key(value) });
      await inbox.refine(sent, 'More', { messageId: `${sent.messageId}2` });
    }
    await inbox.send('live', 'Hi', { messageId: 'a', ...acme, ...key('new') });
    await inbox.send('live', 'Hi', { messageId: 'b', headers: { 'X-Key': 'old' } });
    expect(agent.callsOf('send')).toHaveLength(4);

    await expect(inbox.send('live', 'Hi', { messageId: 'b', ...key('other') })).rejects.toMatchObject(
      CONFLICT,
    );
    await expect(inbox.refine(bare, 'More', { messageId: 'b2', ...acme })).rejects.toMatchObject(CONFLICT);
  });
});

/** A task that has asked "Refund 5?". `ask` has the agent replace its question. */
async function askingTask(options = {}) {
  let question = 'Refund 5?';
  const current = () => task03('t', 'input-required', { question, messageId: question });
  const agent = await standIn({
    send: ({ message }) => (message.taskId ? task03('t', 'working') : current()),
    get: current,
  });
  const service = await withAgent(agent, { pollAfterMs: 3_600_000, updates: 'poll' });
  const first = await service.inbox.waitFor(await service.inbox.send('live', 'Hi', options));
  const ask = (text) => ((question = text), service.inbox.sync(first));
  return { ...service, first, ask, ref: { agent: 'live', taskId: 't' } };
}

describe('a reply that names no question', () => {
  test('answers the only one', async () => {
    const { inbox, ref, first } = await askingTask();
    expect(await inbox.reply(ref, 'yes')).toMatchObject({ inReplyTo: first.openQuestion });
  });

  test('is refused once the task has asked again, and nothing is sent', async () => {
    const { inbox, api, agent, ref, first, ask, eventsOf } = await askingTask();
    const second = await ask('Refund 5000?');
    const working = { ...second, state: 'working', openQuestion: undefined };
    for (const unnamed of [ref, working])
      await expect(inbox.reply(unnamed, 'yes')).rejects.toMatchObject({ code: 'question_required' });
    await api('post', '/v1/agents/live/tasks/t/reply', { approve: true }).expect(409, /question_required/);
    await expect(inbox.reply(first, 'yes')).rejects.toMatchObject({ code: 'question_closed' });
    expect(agent.callsOf('send')).toHaveLength(1);

    const sent = await inbox.reply(ref, 'yes', { inReplyTo: second.openQuestion, messageId: 'once' });
    const event = (await eventsOf(ref)).find(({ id }) => id === second.openQuestion);
    for (const again of [inbox.reply(event, 'yes'), inbox.reply(ref, 'yes', { messageId: 'once' })])
      expect(await again).toMatchObject({ rpcId: sent.rpcId });
  });
});

describe('the limit on labels', () => {
  test('holds for a reply, a refinement and a watch', async () => {
    const { inbox, agent, first } = await askingTask({ labels: labelsUpTo(20) });
    const more = { labels: { more: 'x' } };
    const calls = [
      () => inbox.reply(first, 'yes', more),
      () => inbox.refine(first, 'More', more),
      () => inbox.watch(first, more),
    ];
    for (const call of calls) await expect(call()).rejects.toMatchObject({ code: 'invalid_input' });
    expect(agent.callsOf('send')).toHaveLength(1);
    await inbox.reply(first, 'yes', { labels: { l0: 'changed' } });
  });

  test('lets a task that is past it be changed, but not grow', async () => {
    const { inbox, push, ref } = await askingTask({ labels: labelsUpTo(20) });
    const webhook = await inbox.webhooks.create('live', { scope: 'agent', labels: { a: 'x', b: 'x' } });
    await push(status('t', 'working'), webhook);
    const changed = await inbox.tasks.update(ref, { data: 7, labels: { a: null } });
    expect([changed.data, Object.keys(changed.labels).length]).toEqual([7, 21]);
    await expect(inbox.tasks.update(ref, { labels: { c: 'x' } })).rejects.toMatchObject({
      code: 'invalid_input',
    });
  });
});

describe('cancel', () => {
  const notCancelable = () => rpcError(-32_002, 'Task cannot be canceled');

  test('of an ended task resolves to its record, so its handler makes no dead letter', async () => {
    const { inbox, agent, api, push } = await withAgent(await quickStandIn());
    const states = [];
    await inbox.subscribe('app', {
      'task.*': async (event) => states.push((await inbox.cancel(event)).state),
    });
    await inbox.send('live', 'Hi');
    // This agent has no address.
    await push(status('t', 'failed'));
    await until(async () => states.length + (await inbox.overview()).deadLetters === 2);
    expect([states.sort(), agent.callsOf('cancel')]).toEqual([['completed', 'failed'], []]);
    await api('post', '/v1/agents/a/tasks/t/cancel').expect(200, /"state":"failed"/);
  });

  test('resolves to the record of a task that ends while the cancel is on its way', async () => {
    let state = 'working';
    const task = () => task03('t', state, { texts: [state] });
    const cancel = () => ((state = 'completed'), notCancelable());
    const { inbox } = await withAgent(await standIn({ send: task, get: task, cancel }));
    expect(await inbox.cancel(await inbox.send('live', 'Hi'))).toMatchObject({
      state: 'completed',
      artifacts: [{ parts: [{ text: 'completed' }] }],
    });
  });

  test('resolves to the record of a task that was continued, or is lost and still unknown', async () => {
    const { inbox, agent, first } = await askingTask();
    agent.send = () => task03('next', 'working');
    agent.get = agent.cancel = () => rpcError(-32_001, 'Task not found');
    await inbox.agents.update('live', { pollAfterMs: 50 });
    const next = await inbox.reply(first, 'yes');
    await until(async () => (await inbox.tasks.get(next)).lostAt);
    expect(await inbox.cancel(first)).toMatchObject({ continuedAs: 'next' });
    expect(await inbox.cancel(next)).toHaveProperty('lostAt');
    expect(agent.callsOf('cancel')).toMatchObject([{ params: { id: 'next' } }]);
  });

  test('still fails if the agent refuses and works on', async () => {
    const task = () => task03('t', 'working');
    const { inbox } = await withAgent(await standIn({ send: task, get: task, cancel: notCancelable }));
    const sent = await inbox.send('live', 'Hi');
    await expect(inbox.cancel(sent)).rejects.toMatchObject({ code: 'agent_error' });
    await eventually(async () => expect((await inbox.tasks.get(sent)).cancelRequest.error).toMatch(/cannot/));
  });
});
