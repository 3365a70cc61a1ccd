// The application calls the agent itself, and gives it a webhook of the inbox.
import { expect, test } from '@jest/globals';
import { resultOf } from '../../../src/index.js';
import { startAgent } from '../../support/agents.js';
import { hurry } from '../../support/clock.js';
import { startInbox, withAgent } from '../../support/inbox.js';
import { status } from '../../support/pushes.js';
import { until } from '../../support/until.js';

const TERMS = { data: { orderId: 7 }, labels: { customer: 'acme' } };

test.each(['arrive', 'are all missed'])(
  'a task that is watched through its webhook ends with its terms, if its pushes %s',
  async (pushes) => {
    const { inbox, agent } = await withAgent(await startAgent(), {}, { verify: () => pushes === 'arrive' });
    const webhook = await inbox.webhooks.create('live', TERMS);
    const task = { agent: 'live', taskId: await agent.begin('held', webhook.pushNotificationConfig) };
    expect(await inbox.watch(task, { webhookId: webhook.id })).toMatchObject(TERMS);
    agent.release();
    const ended = await inbox.waitFor(task);
    expect([ended, resultOf(ended).text]).toMatchObject([TERMS, '100!']);
    expect((await inbox.webhooks.list('live')).items).toHaveLength(1);
    await expect(inbox.watch({ agent: 'live', taskId: 'other' }, { webhookId: webhook.id })).rejects.toThrow(
      /another task/,
    );
    await expect(inbox.watch(task, { webhookId: 'wh_none' })).rejects.toMatchObject({ code: 'not_found' });
  },
);

test('only a task-scoped webhook that stays silent is overdue, once, and its event can be erased', async () => {
  const { inbox, options, push } = await startInbox({ speed: 1 });
  const heard = [];
  await inbox.subscribe('app', { 'webhook.*': (event) => void heard.push(event) });
  const create = (name, more) => inbox.webhooks.create('a', { name, deadlineMs: 60_000, ...TERMS, ...more });
  await push(status('t', 'working'), await create('heard a task'));
  await push({ message: { messageId: 'm', parts: [{ text: 'Hi' }] } }, await create('heard a message'));
  await inbox.webhooks.delete((await create('deleted')).id);
  await create('shared', { scope: 'agent' });
  const silent = await create('silent');
  await create('last', { deadlineMs: 600_000, labels: {} });

  await hurry(
    options,
    until(() => heard.length >= 2),
    60_000,
  );
  expect(heard).toMatchObject([
    { type: 'webhook.overdue', agent: 'a', webhook: { id: silent.id, name: 'silent' }, ...TERMS },
    { webhook: { name: 'last' } },
  ]);
  await inbox.tasks.deleteMany({ label: 'customer:acme' });
  expect(await inbox.subscribers.replay('app', { since: new Date(0), dryRun: true })).toEqual({
    replayed: 1,
  });
});
