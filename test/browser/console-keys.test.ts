import { expect, test } from '@jest/globals';
import { startAgent } from '../support/agents.js';
import { button, card, describeInBrowser, dialog, expectText, openConsole } from '../support/browser.js';
import { record } from '../support/http.js';
import { withAgent } from '../support/inbox.js';

/** Two customers, each with a question, a queued send and a group. */
async function start() {
  const service = await withAgent(await startAgent());
  const { inbox } = service;
  await inbox.subscribers.set('billing', { url: (await record()).url });
  await inbox.queue.hold();
  const tasks = {};
  for (const customer of ['acme', 'globex']) {
    const labels = { customer, plan: 'gold' };
    tasks[customer] = await inbox.waitFor(await inbox.send('live', `ask for ${customer}`, { labels }));
    await inbox.groups.create(`of-${customer}`, {
      members: { one: { agent: 'live', text: `Later for ${customer}` } },
      labels,
    });
  }
  return { ...service, tasks };
}

/** `refused` gathers the calls that the key should not have been made to try. */
async function signInWith(service, key) {
  const { token } = await service.inbox.keys.create({ name: 'A key', ...key });
  const { page } = await openConsole(service, '', { token });
  const refused = [];
  page.on('response', (response) => response.status() >= 400 && refused.push(response.url()));
  const visit = async (path) => {
    await page.goto(`/console${path}`);
    await page.locator('main:has(.card, .empty):not(:has(.loading))').waitFor();
    return page.getByRole('main');
  };
  const sections = await page.getByRole('navigation', { name: 'Sections' }).getByRole('link').allInnerTexts();
  return { page, refused, visit, sections };
}

const LISTS = ['Overview', 'Questions', 'Tasks', 'Sends', 'Groups'];

describeInBrowser('keys in the console', () => {
  test('a read-only key sees everything but the keys, and is offered no action', async () => {
    const service = await start();
    const { visit, sections, refused } = await signInWith(service, { can: ['read'] });
    expect(sections).toEqual([...LISTS, 'Agents', 'Subscribers']);
    const task = `/agents/live/tasks/${service.tasks.acme.taskId}`;
    for (const path of [
      '',
      '/sends',
      '/groups/of-acme',
      '/agents',
      '/agents/live',
      '/subscribers',
      '/subscribers/billing',
      task,
    ]) {
      const controls = (await visit(path)).locator('button:not(.quiet, .link), textarea, [type=checkbox]');
      expect([path, await controls.allInnerTexts()]).toEqual([path, []]);
    }
    await expectText(await visit(task), 'Which city?', 'Your key cannot answer');
    await expectText(await visit('/keys'), 'Your key cannot open this page');
    expect(refused).toEqual([]);
  });

  test("a customer's key sees and answers its own work, and finds nothing of another's", async () => {
    const service = await start();
    const { page, visit, sections, refused } = await signInWith(service, {
      can: ['read', 'reply'],
      labels: { customer: 'acme' },
    });
    expect(sections).toEqual(LISTS);
    await expectText(await visit(''), 'Waiting for input 1', 'Queued sends 1');
    for (const path of [
      '',
      '/questions',
      '/tasks?search=gold',
      '/sends?search=later',
      '/groups',
      '/groups/of-acme',
    ]) {
      const main = await visit(path);
      await expectText(main, 'acme');
      expect([
        path,
        (await main.innerText()).includes('globex'),
        await main.locator('a[href$="/agents/live"]').count(),
      ]).toEqual([path, false, 0]);
    }
    for (const search of ['globex', service.tasks.globex.taskId, service.tasks.globex.taskId.slice(-6)])
      await expectText(await visit(`/tasks?search=${search}`), 'No task matches');
    await expectText(await visit('/agents'), 'Your key cannot open this page');

    await (await visit('/questions')).getByRole('link', { name: 'Which city?' }).click();
    await page.getByLabel('Your answer').fill('Paris');
    await button(page, 'Send answer').click();
    await expectText(card(page, 'Timeline'), /Sent an answer.*Paris/);
    expect([await page.locator('.page-head button').count(), refused]).toEqual([0, []]);
  });

  test('a key for one task opens that task, and one that cannot read is told so', async () => {
    const service = await start();
    const { visit, sections, refused } = await signInWith(service, {
      can: ['read'],
      task: service.tasks.acme,
    });
    await expectText(await visit(''), 'ask for acme', 'Which city?');
    expect([sections, refused]).toEqual([[], []]);
    await expectText(
      await (await signInWith(service, { can: ['send'] })).visit(''),
      'needs a key that can read',
    );
  });

  test('a key is made, works and is revoked, and the audit log says who did that', async () => {
    const service = await withAgent(await startAgent(), {
      maxOpenTasks: 5,
      fileOrigins: ['https://a.example'],
    });
    const { page } = await openConsole(service, '/keys');
    await button(page, 'New key').click();
    await dialog(page).getByLabel(/^Name/).fill('Support');
    await dialog(page).getByLabel('answer questions').check();
    await dialog(page).getByLabel('Only with these labels').fill('customer: acme');
    await dialog(page).getByLabel('Lasts for').fill('8 h');
    await button(page, 'Make key').click();
    const token = await dialog(page).locator('pre').innerText();
    await button(page, 'Close').click();
    await expectText(page.locator('tbody'), /Support Only customer:acme read, reply in [78] h/);

    const other = await openConsole(service, '', { token });
    await button(page, 'Revoke').click();
    await button(page, 'Revoke the key').click();
    await expectText(other.page.getByRole('main'), 'no longer accepts your token');
    await page.getByRole('link', { name: 'Audit log' }).click();
    await expectText(
      page.locator('tbody'),
      /Revoked a key.*Root.*Made a key.*Root.*Set up an agent live URL, file origins, limit of open tasks.*Library/,
    );
  });
});
