import { expect, test } from '@jest/globals';
import { button, card, describeInBrowser, dialog, expectText, openConsole } from '../support/browser.js';
import { withAgent } from '../support/inbox.js';
import { httpAnswer, quickStandIn, rpcError, standIn, task03 } from '../support/stand-in.js';
import { eventually, until } from '../support/until.js';

const row = (page, name) => page.getByRole('row', { name });
const selection = (page) => page.getByRole('toolbar');
const expectRows = (page, count) =>
  eventually(async () => expect(await page.locator('tbody tr').count()).toBe(count));

describeInBrowser('sends and groups in the console', () => {
  test('200 sends for an agent that is down: why they wait, in pages, searched, and all canceled', async () => {
    const service = await withAgent(await standIn({ before: () => httpAnswer(503) }));
    const { inbox } = service;
    for (let index = 0; index < 200; index += 1)
      await inbox.send('live', `Report ${index}.`, {
        queue: true,
        labels: { team: index < 60 ? 'red' : 'blue' },
      });
    await until(async () => (await inbox.agents.get('live')).queue.waitingFor === 'unreachable');

    const { page } = await openConsole(service);
    const reason = /200 sends wait for live · Unreachable for .*503/;
    await expectText(page.getByRole('main'), reason);
    await page.getByRole('link', { name: 'Agents' }).click();
    await expectText(row(page, /live/), /200 queued Unreachable for \d/);
    await page.getByRole('link', { name: 'live' }).click();
    await expectText(page.getByRole('main'), reason);
    await page.getByRole('link', { name: '200 sends wait' }).click();
    await expectText(page.locator('tbody'), /^ Report 199\. team:blue/);
    await page.getByRole('link', { name: 'Older' }).click();
    await expectText(page.locator('tbody'), /^ Report 149\./);
    await page.getByRole('searchbox').fill('report 77');
    await expectRows(page, 1);

    await page.goto('/console/sends?search=team:red');
    await page.getByLabel('Select this page').check();
    await button(page, 'Select all that match').click();
    await button(selection(page), 'Cancel').click();
    await expectText(dialog(page), 'Cancel 60 sends?');
    await inbox.send('live', 'Later', { queue: true, labels: { team: 'red' } });
    await button(dialog(page), 'Cancel 60 sends').click();
    await expectText(selection(page), '60 sends canceled');
    await eventually(async () =>
      expect((await inbox.counts()).requests).toMatchObject({ queued: 141, failed: 60 }),
    );
  });

  test('failed and unknown sends are read, sent again and dismissed, and a failure is named', async () => {
    const agent = await quickStandIn();
    const works = agent.send;
    agent.send = ({ message }) =>
      message.messageId === 'doubt' ? httpAnswer(504) : rpcError(-32_602, 'No such report');
    const service = await withAgent(agent);
    const { inbox } = service;
    for (const messageId of ['one', 'two', 'junk', 'doubt'])
      await inbox.send('live', `${messageId} ${'word '.repeat(60)}end`, { messageId }).catch(() => {});
    const { page } = await openConsole(service, '/sends');
    await expectText(page.getByRole('main'), 'Unknown 1 Failed 3', 'No such report');
    await page.getByRole('button', { name: /^junk/ }).click();
    await expectText(dialog(page), 'word end');
    await page.keyboard.press('Escape');
    await button(row(page, /junk/), 'Dismiss').click();
    await button(dialog(page), 'Dismiss 1 send').click();
    await expectRows(page, 3);

    agent.send = (params) =>
      params.message.messageId === 'two' ? rpcError(-32_602, 'Still none') : works(params);
    await page.getByLabel('Select this page').check();
    await button(selection(page), 'Resend').click();
    await expectText(dialog(page), '1 send of unknown outcome may have reached the agent');
    await button(dialog(page), 'Resend 3 sends').click();
    await expectText(dialog(page), '1 of 3 sends could not be sent again', /two.*Still none/);
    expect((await inbox.requests.unanswered()).items.map(({ messageId }) => messageId)).toEqual(['two']);
  });

  test('a send that leaves while its dialog is open is not erased, and the dialog stays', async () => {
    let state = 'working';
    const agent = await standIn({
      send: ({ message }) => task03(message.messageId, state),
      get: ({ id }) => task03(id, state),
      cancel: ({ id }) => task03(id, (state = 'canceled')),
    });
    const service = await withAgent(agent);
    const { inbox } = service;
    await inbox.queue.hold();
    await inbox.send('live', 'Leaves', { queue: true, messageId: 'm' });
    const { page } = await openConsole(service, '/sends');
    await expectText(page.getByRole('main'), /Held for .* The queue is held Release/);
    await button(row(page, /Leaves/), 'Cancel').click();
    await inbox.queue.release();
    await expectText(page.getByRole('main'), 'Nothing waits');
    await button(dialog(page), 'Cancel 1 send').click();
    await until(async () => (await service.task('m', 'live')).state === 'canceled');

    await inbox.queue.hold();
    await inbox.requests.cancel(
      'live',
      (await inbox.send('live', 'Back', { queue: true, messageId: 'n' })).messageId,
    );
    await page.goto('/console/sends?status=failed');
    await button(row(page, /Back/), 'Dismiss').click();
    await button(dialog(page), 'Dismiss 1 send').waitFor();
    await inbox.requests.resend('live', 'n');
    await button(dialog(page), 'Dismiss 1 send').click();
    await expectText(dialog(page), 'no longer failed, but queued');
    expect((await inbox.requests.get('live', 'n')).status).toBe('queued');
  });

  test('a group is listed, shows what each member came to, and is canceled and erased', async () => {
    const tasks = {
      hotel: task03('hotel', 'completed', { texts: ['Room 12'] }),
      tour: task03('tour', 'input-required', { question: 'Which day?' }),
    };
    const agent = await standIn({
      send: ({ message }) => tasks[message.parts[0].text],
      get: ({ id }) => tasks[id],
      cancel: ({ id }) => (tasks[id] = task03(id, 'canceled')),
    });
    const service = await withAgent(agent);
    const members = { hotel: { agent: 'live', text: 'hotel' }, tour: { agent: 'live', text: 'tour' } };
    await service.inbox.groups.create('trip/7', { members, labels: { city: 'rome' } });
    const { page } = await openConsole(service, '/groups?search=city:rome');
    await expectText(row(page, /trip/), '1 asking · 1 completed', 'Open');
    await page.getByRole('link', { name: 'trip/7' }).click();
    await expectText(card(page, 'Members'), /tour.*Which day\? Asking hotel.*Room 12 Completed/);
    await page.getByRole('link', { name: 'tour' }).click();
    await card(page, 'Details').getByRole('link', { name: 'trip/7' }).click();
    await button(page, 'Cancel group').click();
    await button(dialog(page), 'Cancel the group').click();
    await expectText(card(page, 'Members'), '1 completed · 1 canceled');
    await button(page, 'Erase').click();
    await button(dialog(page), 'Erase the group').click();
    await expectText(page.getByRole('main'), 'No groups yet');
  });
});
