import { rmSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import {
  button,
  card,
  describeInBrowser,
  dialog,
  expectText,
  openConsole,
  taskIds,
} from '../support/browser.js';
import { hurry } from '../support/clock.js';
import { record } from '../support/http.js';
import { post, startInbox, withAgent } from '../support/inbox.js';
import { snapshot, status } from '../support/pushes.js';
import { httpAnswer, rpcError, standIn, task03 } from '../support/stand-in.js';
import { folderArchive, startPacker } from '../support/storage.js';
import { eventually, inLanes, until } from '../support/until.js';

const fail = () => Promise.reject(new Error('No database'));
const row = (page, name) => page.getByRole('row', { name });

describeInBrowser('the console says what is so', () => {
  test("of each subscriber's fate with an ending", async () => {
    const service = await startInbox();
    const { inbox, push } = service;
    await inbox.subscribe('discards', { 'task.completed': fail }, { retry: { attempts: 1 } });
    await inbox.subscribe('filters', { 'task.working': () => {} });
    await inbox.subscribe('gets', { '*': () => {} });
    await push(status('t', 'working'));
    await push(status('t', 'completed'));
    await until(async () => (await inbox.deadLetters.discard({ subscriber: 'discards' })).discarded);
    await inbox.subscribe('late', { '*': () => {} });

    const { page } = await openConsole(service, '/agents/a/tasks/t');
    await expectText(
      card(page, 'Timeline'),
      /task\.completed.*discards discarded \d\d:.*filters not wanted gets delivered \d\d:/,
    );
    await expectText(
      card(page, 'Subscribers'),
      /Discarded filters.*Ending not wanted gets 2 delivered Delivered late 2 before its time/,
    );
    expect(await card(page, 'Subscribers').locator('.badge.good').count()).toBe(1);
  });

  test('of a failing subscriber, whose backlog is a click away and can be tried now', async () => {
    const service = await startInbox();
    let code = 503;
    const endpoint = await record((_, response) => void (response.statusCode = code));
    await service.inbox.subscribers.set('billing', { url: endpoint.url, retry: { delayMs: 3_600_000 } });
    await service.push(status('stuck', 'working'));
    const { page } = await openConsole(service, '/subscribers');
    await expectText(
      row(page, /billing/),
      'The callback answered 503',
      /Next try in (\d+ min|1 h)/,
      'Failing',
    );
    await row(page, /billing/)
      .getByRole('link', { name: '1' })
      .click();
    await expectText(card(page, 'Backlog'), /stuck.*The callback answered 503 1 in /);
    code = 200;
    await button(page, 'Retry now').click();
    await expectText(page.getByRole('main'), 'Running', 'It is owed nothing');
  });

  test('of revoked, rotated and quarantined pushes, to the operator and never to the sender', async () => {
    const service = await startInbox();
    const { inbox, push } = service;
    const [revoked, replaced, bound] = await Promise.all(
      ['Revoked', 'Replaced', 'Bound'].map((name) => inbox.webhooks.create('a', { name })),
    );
    await push(status('own', 'working'), bound);
    await push(status('stranger', 'failed'), bound);
    await inbox.webhooks.rotate(bound.id);
    await inbox.webhooks.rotate(replaced.id, { overlapMs: 0 });
    const { page } = await openConsole(service, '/agents/a');
    await expectText(row(page, /Bound/), 'Its old token stays valid until');
    await button(row(page, /Revoked/), 'Revoke').click();
    await button(dialog(page), 'Revoke').click();
    await row(page, /Revoked/).waitFor({ state: 'detached' });

    const answers = new Set();
    for (const webhook of [...Array(5).fill(revoked), replaced, { ...bound, token: 'wrong' }])
      answers.add(JSON.stringify((await post(webhook, status('t', 'working'))).body));
    expect(answers.size).toBe(1);
    const refusals = card(page, 'Pushes that were not taken');
    await expectText(
      refusals,
      /has been revoked[^×]*5×/,
      'replaced by a rotation',
      'Quarantined: its webhook is bound to another task',
    );
    await refusals.getByRole('link', { name: 'stranger' }).click();
    await expectText(card(page, 'Pushes that named it'), 'bound to another task');
  });

  test('of dead letters: it discards those that it counted, for all subscribers too, and leaves an emptied page', async () => {
    const service = await startInbox();
    await service.inbox.subscribe('app', { '*': fail }, { retry: { attempts: 1 } });
    const expectLetters = (count) =>
      eventually(async () => expect((await service.inbox.overview()).deadLetters).toBe(count));
    await inLanes(26, (index) => post(service.webhook, status(`t${index}`, 'working')));
    await expectLetters(26);
    const { page } = await openConsole(service, '/subscribers');
    const letters = card(page, 'Dead letters');
    await page.getByRole('link', { name: 'Older' }).click();
    await until(async () => (await taskIds(letters)).length === 1);
    await button(letters, 'Discard').click();
    await button(dialog(page), 'Discard 1 dead letter').click();
    await until(async () => (await taskIds(letters)).length === 25);

    await button(letters, 'Discard all').click();
    await expectText(dialog(page), 'Discard 25 dead letters?');
    await inLanes(5, (index) => post(service.webhook, status(`new${index}`, 'working')));
    await expectLetters(30);
    await until(async () => (await taskIds(letters)).some((id) => id.startsWith('new')));
    await button(dialog(page), 'Discard 25 dead letters').click();
    await expectText(letters, '25 dead letters discarded');
    await expectLetters(5);
  });

  test('of lost, blocked, overdue, failed and continued tasks, each with its count and its filter', async () => {
    const agent = await standIn({
      send: ({ message }) => {
        const [{ text }] = message.parts;
        return text === 'Go on'
          ? task03('next', 'completed')
          : task03(text, text === 'failed' ? text : 'input-required', { question: 'Well?' });
      },
      get: ({ id }) =>
        ({ lost: rpcError(-32_001, 'Task not found'), blocked: httpAnswer(403) })[id] ??
        rpcError(-32_603, 'Busy'),
      cancel: () => rpcError(-32_002, 'Too late'),
    });
    const service = await withAgent(agent, { pollAfterMs: 20 }, { speed: 1 });
    const { inbox } = service;
    for (const text of ['lost', 'blocked', 'failed']) await inbox.send('live', text);
    await inbox.send('live', 'overdue', { inputDeadlineMs: 1 });
    await inbox.reply(await inbox.waitFor(await inbox.send('live', 'first')), 'Go on');
    await hurry(
      service.options,
      until(async () => (await service.task('lost', 'live')).lostAt),
    );

    const { page } = await openConsole(service);
    for (const name of ['Lost', 'Blocked', 'Overdue', 'Failed']) {
      await page.getByRole('link', { name: new RegExp(`^${name} 1`) }).click();
      await eventually(async () =>
        expect([await page.getByLabel('State').inputValue(), await taskIds(page)]).toEqual([
          name.toLowerCase(),
          [name.toLowerCase()],
        ]),
      );
      await page.goBack();
    }
    await page.getByRole('link', { name: /^Waiting for input 2/ }).click();
    await expectText(page.locator('tbody'), /^Well\? blocked .* Well\? overdue Overdue live \d+ \w+$/);

    await page.goto('/console/agents/live/tasks/blocked');
    await expectText(page.getByRole('main'), /gave no result.*403/, 'Followed By polling');
    await button(page, 'Cancel task').click();
    await button(dialog(page), 'Cancel the task').click();
    await expectText(dialog(page), 'Too late');
    await page.reload();
    await expectText(card(page, 'Timeline'), /Asked the agent to cancel.*failed.*Too late/);
    await page.goto('/console/agents/live/tasks/first');
    await expectText(page.locator('.summary'), 'Continued');
    await page.getByRole('link', { name: 'Open the continuation' }).click();
    await expectText(card(page, 'Details'), 'Task next', 'Builds on first');
  });

  test("of storage, and shows an archived task's head while the archive is away", async () => {
    const { options, folder } = folderArchive();
    const service = await startPacker(options);
    await service.push(snapshot('t', 'completed', { artifacts: { out: ['Kept'] } }));
    await service.pack('t');
    const { page } = await openConsole(service);
    await expectText(card(page, 'Health'), /0 B live, 0 B packed, [1-9]\d* B archived/);
    rmSync(folder, { recursive: true });
    await page.goto('/console/agents/a/tasks/t');
    await expectText(page.getByRole('main'), 'Completed', 'The archive is unavailable');
  });
});
