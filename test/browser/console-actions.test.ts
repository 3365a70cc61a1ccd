import { expect, test } from '@jest/globals';
import { button, card, describeInBrowser, dialog, expectText, openConsole } from '../support/browser.js';
import { record } from '../support/http.js';
import { startInbox, withAgent } from '../support/inbox.js';
import { status } from '../support/pushes.js';
import { standIn, task03 } from '../support/stand-in.js';
import { eventually, until } from '../support/until.js';

/** Keeps the page's next call to `url` from the inbox until the returned function is called. */
async function holdNext(page, url) {
  let held;
  await page.route(url, (route) => void (held = route), { times: 1 });
  return async () => (await until(() => held)).continue();
}

describeInBrowser('an action in the console does what it shows', () => {
  test("a long form's buttons and its error stay in sight on a small screen", async () => {
    const { page } = await openConsole(await startInbox(), '/agents/a', {
      viewport: { width: 375, height: 600 },
    });
    await button(page, 'Edit').click();
    for (const group of await dialog(page).locator('summary').all()) await group.click();
    await dialog(page).getByLabel('Deadline for a turn').fill('soon');
    await page.keyboard.press('Enter');
    for (const part of [dialog(page).getByText('must be a time'), button(page, 'Save')]) {
      const [{ y, height }, frame] = [await part.boundingBox(), await dialog(page).boundingBox()];
      expect(y + height).toBeLessThan(frame.y + frame.height);
    }
  });

  test('a replay is not offered for a count that was made with other fields, and a mistyped agent is flagged', async () => {
    const [service, endpoint] = [await startInbox(), await record()];
    for (const id of ['one', 'two', 'three'])
      await service.push(status(id, id === 'one' ? 'failed' : 'completed'));
    await service.inbox.subscribers.set('billing', { url: endpoint.url });
    const { page } = await openConsole(service, '/subscribers/billing');
    await button(page, 'Replay…').click();
    await dialog(page).getByLabel('Agent').fill('aa');
    await expectText(dialog(page), 'There is no agent “aa”');
    await dialog(page).getByLabel('Agent').fill('a');

    const release = await holdNext(page, '**/replay');
    await button(page, 'Count').click();
    await dialog(page).getByLabel('Events').fill('task.failed');
    await release();
    const submit = dialog(page).locator('button.primary[aria-busy=false]');
    expect(await submit.innerText()).toBe('Count');
    await submit.click();
    await button(page, 'Replay 1 event').click();
    await expectText(dialog(page), 'Replaying 1 event');
    expect(JSON.parse((await until(() => endpoint.requests[0])).body).taskId).toBe('one');

    await page.goto('/console/tasks?agent=aa');
    await expectText(page.getByRole('search'), 'There is no agent “aa”');
  });

  test('a dialog stays when its button goes', async () => {
    let state = 'working';
    const service = await withAgent(
      await standIn({ send: () => task03('t', state), get: () => task03('t', state) }),
    );
    const sent = await service.inbox.send('live', 'Work');
    const { page } = await openConsole(service, '/agents/live/tasks/t');
    await button(page, 'Cancel task').click();
    state = 'completed';
    await service.inbox.sync(sent);
    await expectText(page.locator('.summary'), 'Completed');
    await expectText(dialog(page), 'Cancel this task?');
    await button(dialog(page), 'Close').click();
    await dialog(page).waitFor({ state: 'detached' });
  });

  test('a click on one subscriber counts while another is still being paused', async () => {
    const service = await startInbox();
    for (const name of ['first', 'second']) await service.inbox.subscribe(name, { '*': () => {} });
    const { page } = await openConsole(service, '/subscribers');
    const release = await holdNext(page, '**/first/pause');
    for (const name of [/first/, /second/]) await button(page.getByRole('row', { name }), 'Pause').click();
    await expectText(page.getByRole('row', { name: /second/ }), 'Paused');
    await release();
    await expectText(page.getByRole('row', { name: /first/ }), 'Paused');
  });

  test("an edit sends only what changed, and an error names the page's field", async () => {
    const service = await startInbox();
    const { subscribers } = service.inbox;
    await subscribers.set('billing', {
      url: (await record()).url,
      labels: { team: 'red', plan: 'gold', old: '1' },
    });
    const { page } = await openConsole(service, '/subscribers/billing');
    await button(page, 'Edit').click();
    await subscribers.update('billing', { labels: { team: 'blue' } });
    for (const title of ['Filters', 'Retries']) await dialog(page).getByText(title).click();
    await dialog(page).getByLabel('Only with these labels').fill('team:red\nplan: silver');
    await dialog(page).getByLabel('Only these agents').fill('a typo');
    await dialog(page).getByLabel('Tries in all').fill('0');
    await button(page, 'Save').click();
    await expectText(dialog(page).getByRole('alert'), /^Tries in all: /);

    await dialog(page).getByLabel('Tries in all').fill('100');
    const [request] = await Promise.all([
      page.waitForRequest((each) => each.method() === 'PATCH'),
      button(page, 'Save').click(),
    ]);
    expect(request.postDataJSON()).toEqual({ agents: ['a', 'typo'], labels: { plan: 'silver', old: null } });
    await expectText(card(page, 'Settings'), 'There is no agent “typo”');
    await eventually(async () =>
      expect((await subscribers.get('billing')).labels).toEqual({ team: 'blue', plan: 'silver' }),
    );
  });
});
