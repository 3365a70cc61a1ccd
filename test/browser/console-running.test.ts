import { expect, test } from '@jest/globals';
import { Webhook } from 'standardwebhooks';
import { headersOf, oauth2Of } from '../../src/agents/credentials.js';
import { agentConfigSchema } from '../../src/config/agent.js';
import { startAgent } from '../support/agents.js';
import { button, card, describeInBrowser, dialog, expectText, openConsole } from '../support/browser.js';
import { record } from '../support/http.js';
import { startInbox, withAgent } from '../support/inbox.js';
import { cli, spawnService } from '../support/processes.js';
import { status } from '../support/pushes.js';
import { eventually, until } from '../support/until.js';

async function fill(page, fields) {
  for (const [label, value] of Object.entries(fields))
    await dialog(page)
      .getByLabel(new RegExp(`^${label}`))
      .fill(value);
}

describeInBrowser('running the inbox from the console', () => {
  test('a subscriber is added, edited, rotated, replayed to with the count first, and deleted', async () => {
    const [service, endpoint] = [await startInbox(), await record()];
    await service.push(status('past', 'completed'));
    const { page } = await openConsole(service, '/subscribers');
    await button(page, 'Add subscriber').click();
    await fill(page, { Name: 'billing', URL: endpoint.url, Headers: 'X-Key: secret' });
    await button(dialog(page), 'Add').click();
    await button(page, 'Edit').click();
    await dialog(page).getByText('Retries').click();
    await fill(page, { Events: 'task.completed, task.failed', 'First pause': '90 s' });
    await button(dialog(page), 'Save').click();
    await expectText(
      card(page, 'Settings'),
      'task.completed, task.failed',
      'X-Key',
      'first pause of 1 min 30 s',
    );

    const shownSecret = () =>
      dialog(page)
        .locator('pre')
        .innerText()
        .finally(() => page.keyboard.press('Escape'));
    await button(page, 'Show secret').click();
    const first = await shownSecret();
    await button(page, 'Rotate secret').click();
    await button(dialog(page), 'Rotate').click();
    const second = await shownSecret();
    await expectText(card(page, 'Settings'), 'The old secret also signs until');

    await button(page, 'Replay…').click();
    await button(page, 'Count').click();
    await expectText(dialog(page), '1 event would be delivered');
    await fill(page, { Agent: 'a' });
    await button(page, 'Count').click();
    await expectText(dialog(page), '1 event would be delivered');
    expect([endpoint.requests, first === second]).toEqual([[], false]);
    await button(page, 'Replay 1 event').click();
    const { body, headers } = await until(() => endpoint.requests[0]);
    expect([new Webhook(second).verify(body, headers).taskId, headers['x-key']]).toEqual(['past', 'secret']);

    await expectText(dialog(page), 'Replaying 1 event');
    await page.keyboard.press('Escape');
    await button(page, 'Delete').click();
    await button(page, 'Delete the subscriber').click();
    await expectText(page.getByRole('main'), 'No subscribers yet');
  });

  test('every setting of an agent is edited without its secrets, and an empty header value blanks none', async () => {
    const service = await startInbox();
    const oauth2 = { tokenUrl: 'http://127.0.0.1:9/token', clientId: 'inbox', clientSecret: 'hidden' };
    await service.inbox.agents.set('b', { headers: { 'X-Key': 'kept' }, oauth2, maxTurns: 3 });
    const webhook = await service.inbox.webhooks.create('b', { scope: 'agent' });
    const { page } = await openConsole(service, '/agents/b');
    const edit = async (fields) => {
      await button(page, 'Edit').click();
      for (const summary of await dialog(page).locator('summary').all()) await summary.click();
      await fill(page, fields);
    };
    await edit({ Headers: 'X-Key: ' });
    await button(page, 'Save').click();
    await expectText(dialog(page).getByRole('alert'), 'line 1', 'with a value');
    await fill(page, { Headers: '', 'Deadline for a turn': '90' });
    await button(page, 'Save').click();
    await expectText(dialog(page).getByRole('alert'), 'Deadline for a turn: must be a time with its unit');
    await fill(page, {
      URL: 'http://127.0.0.1:9',
      Endpoint: 'http://127.0.0.1:9/rpc',
      'Poll after': '2 days',
      'Push to': webhook.id,
      'Deadline for a turn': '90m',
      'Deadline for an answer': '1 h 500 ms',
      'Open tasks': '5',
      'Sends a second': '0.5',
      'Polls a second': '10',
      'Replies in a task': '',
      Scopes: 'read write',
      'Extension URIs': 'urn:pay',
      'File origins': 'https://files.example.com',
      'JWKS URL': 'http://127.0.0.1:9/keys',
    });
    await dialog(page).getByLabel('Follow tasks by').selectOption('Polling');
    await dialog(page).getByLabel('A2A version').selectOption('0.3');
    await dialog(page).getByLabel('Accept a JWT alone').check();
    await button(page, 'Save').click();
    await expectText(card(page, 'Settings'), '1 h 30 min for a turn');

    const stored = await service.runtime.store.agents.get('b');
    expect(Object.keys(agentConfigSchema.shape).filter((name) => stored[name] === undefined)).toEqual([
      'maxTurns',
    ]);
    expect(stored).toMatchObject({
      pollAfterMs: 172_800_000,
      inputDeadlineMs: 3_600_500,
      endpoint: { version: '0.3' },
      jwt: { withoutToken: true },
    });
    expect([headersOf(service.runtime, stored), oauth2Of(service.runtime, stored)]).toEqual([
      { 'X-Key': 'kept' },
      { ...oauth2, scopes: ['read', 'write'] },
    ]);

    await edit({ 'Token URL': '' });
    await button(page, 'Save').click();
    await eventually(async () =>
      expect(await service.runtime.store.agents.get('b')).toEqual({
        ...stored,
        oauth2: undefined,
        headers: expect.anything(),
        updatedAt: expect.any(Number),
      }),
    );
  });

  test('an agent is checked, its webhooks and queue are in order, and it is removed with a warning', async () => {
    const service = await withAgent(await startAgent());
    const { inbox } = service;
    await inbox.webhooks.create('live', { name: 'Own client' });
    await inbox.webhooks.create('live', { scope: 'agent' });
    await inbox.waitFor(await inbox.send('live', 'ask'));
    await inbox.queue.hold();
    for (const messageId of ['first', 'second'])
      await inbox.send('live', 'Later', { queue: true, messageId });

    const { page } = await openConsole(service, '/agents/live');
    const webhooks = card(page, 'Webhooks');
    await expectText(webhooks, /Own client.*Its first task.*Any task/);
    expect(await webhooks.locator('tbody tr').count()).toBe(2);
    await webhooks.getByText('Made by the inbox').click();
    await until(async () => (await webhooks.locator('tbody tr').count()) === 3);
    await inbox.requests.cancel('live', 'second');
    await expectText(page.getByRole('main'), '1 send waits for live · Held', 'Queued sends 1');

    await button(page, 'Check').click();
    await button(page, 'Run the check').click();
    await expectText(dialog(page), 'The end was pushed', 'Everything works.');
    await page.keyboard.press('Escape');
    await button(page, 'Remove').click();
    await expectText(dialog(page), 'It has 1 open task', '1 queued message will never be sent');
    await button(page, 'Remove the agent').click();
    await page.waitForURL('**/console/agents');
    expect(await inbox.agents.get('live')).toBeUndefined();
  });
});

test('a deleted example agent stays deleted', async () => {
  const first = await spawnService();
  await first.prints(/Paste this/);
  expect((await cli(['agents', 'delete', 'example'], { cwd: first.cwd })).code).toBe(0);
  await first.stop();
  const second = await spawnService({ cwd: first.cwd });
  await second.prints(/Console +http/);
  expect((await cli(['agents'], { cwd: first.cwd })).stdout).toContain('No agents yet');
});
