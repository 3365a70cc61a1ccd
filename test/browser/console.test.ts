import { expect, test } from '@jest/globals';
import { startAgent } from '../support/agents.js';
import {
  button,
  card,
  describeInBrowser,
  dialog,
  expectText,
  openConsole,
  openPage,
  taskIds,
} from '../support/browser.js';
import { record } from '../support/http.js';
import { API_TOKEN, post, startInbox } from '../support/inbox.js';
import { status } from '../support/pushes.js';
import { startRedis } from '../support/redis.js';
import { eventually, until } from '../support/until.js';

async function startWithAgent(config = {}) {
  const [service, agent] = await Promise.all([startInbox(), startAgent()]);
  await service.inbox.agents.set('travel', { url: agent.url, ...config });
  return { ...service, agent };
}

describeInBrowser('the console', () => {
  test('signs in by keyboard, keeps the page that was asked for, and never puts the token in a URL', async () => {
    const { url } = await startInbox();
    const { page, urls } = await openPage(url);
    await page.goto('/console/agents/a');
    const field = page.locator('input[type=password]:focus');
    for (const wrong of ['wrong', '間違い']) {
      await field.fill(wrong);
      await page.keyboard.press('Enter');
      await expectText(page.getByRole('alert'), 'not this inbox’s API token');
    }

    await field.fill(API_TOKEN);
    await page.keyboard.press('Enter');
    await expectText(card(page, 'Webhooks'), 'Any task');
    await page.reload();
    await expectText(card(page, 'Webhooks'), 'Any task');
    await until(() => urls.some((each) => each.includes('/v1/events')));
    expect([page.url(), ...urls].filter((each) => each.includes(API_TOKEN))).toEqual([]);

    await button(page, 'Sign out').click();
    await page.reload();
    await field.waitFor();

    await page.evaluate(() => sessionStorage.setItem('a2a-inbox-token', 'an-old-token'));
    await page.reload();
    await expectText(page.getByRole('main'), 'no longer accepts your token');
  });

  test('shows a task arrive with no reload, and answers its questions', async () => {
    const service = await startWithAgent();
    const { page, urls } = await openConsole(service, '/tasks');
    await expectText(page.getByRole('main'), 'No tasks yet');
    await until(() => urls.some((each) => each.includes('/v1/events')));

    await service.inbox.send('travel', 'ask where to');
    await expectText(page.locator('tbody'), 'Which city?', 'Input required');
    await page.locator('tbody a.id').click();
    await page.getByLabel('Your answer').fill('Paris');
    await button(page, 'Send answer').click();
    // The second question gets an empty field.
    await until(async () => (await page.getByLabel('Your answer').inputValue()) === '');
    await page.getByLabel('Your answer').fill('Rome');
    await page.keyboard.press('Control+Enter');

    await expectText(card(page, 'Result'), 'Paris and Rome');
    await expectText(page.locator('.summary'), 'Completed', 'Confirmed');
    await expectText(
      card(page, 'Timeline'),
      /Sent a message.*ask where to.*Which city\?.*Sent an answer.*Paris.*Which city\?.*Rome.*task\.completed/,
      'Fetched from the agent',
    );
    expect(await page.getByLabel('Your answer').count()).toBe(0);
    expect(urls.filter((each) => each.includes('/console/assets/main.js'))).toHaveLength(1);
  });

  test('hears of an event by the stream, without waiting for its timer', async () => {
    const service = await startInbox();
    const { page } = await openPage(service.url);
    await page.addInitScript((token) => {
      window.setInterval = () => 0;
      sessionStorage.setItem('a2a-inbox-token', token);
    }, API_TOKEN);
    const listening = page.waitForResponse(/\/v1\/events/);
    await page.goto('/console');
    await listening;
    await expectText(page.getByRole('main'), 'Connect your first agent');

    for (const id of ['first', 'second']) {
      await service.push(status(id, 'input-required'));
      await expectText(card(page, 'Latest tasks'), id);
    }
    await expectText(page.getByRole('main'), 'Open tasks 2', 'Waiting for input 2', 'applied 2');
    await expectText(card(page, 'Health'), /Workers 1 process Running/);
  });

  test('gives each push its verdict, and counts them on the overview and for the agent', async () => {
    const service = await startInbox();
    await service.push(status('t', 'working', { second: 2, text: 'Reading' }));
    await service.push(status('t', 'working', { second: 2, text: 'Reading' }));
    await service.push(status('t', 'working', { second: 1, text: 'Starting' }));
    await service.push(status('t', 'failed', { second: 3, contextId: 'another' }));
    await post(service.webhook, status('t', 'failed'), { 'x-a2a-notification-token': 'wrong' });

    const { page } = await openConsole(service, '/agents/a/tasks/t');
    await expectText(card(page, 'Timeline'), /applied.*Reading.*duplicate.*stale.*quarantined/);
    await expectText(card(page, 'Details'), 'The agent has no URL to ask');
    await page.getByRole('link', { name: 'a', exact: true }).click();
    await expectText(card(page, 'Pushes that were not taken'), 'The token is wrong', '1×');
    await page.getByRole('link', { name: 'Overview' }).click();
    await expectText(card(page, 'Pushes'), 'applied 1 duplicate 1 stale 1 quarantined 1 rejected 1 error 0');
  });

  test('finds tasks by any id, by label and by state, with the filter in the URL', async () => {
    const service = await startWithAgent();
    const sent = await service.inbox.send('travel', 'echo', { labels: { batch: 'q1' } });
    await service.inbox.waitFor(sent);
    await service.push(status('urn:asks', 'input-required'));
    await service.push(status('needs-auth', 'auth-required'));
    const { page } = await openConsole(service, '/tasks');
    const expectIds = (ids) => eventually(async () => expect(await taskIds(page)).toEqual(ids));
    const search = async (text) => {
      await page.getByRole('searchbox').fill(text);
      await page.keyboard.press('Enter');
      await page.waitForURL((url) => (url.searchParams.get('search') ?? '') === text);
    };

    for (const text of [sent.taskId, sent.contextId, sent.messageId, sent.rpcId, 'batch:q1']) {
      await search('urn:asks');
      await expectIds(['urn:asks']);
      await search(text);
      await expectIds([expect.stringContaining(sent.taskId.slice(0, 8))]);
    }
    await search('nothing');
    await expectText(page.getByRole('main'), 'No task matches');
    await search('');
    await page.getByLabel('State').selectOption('waiting');
    await page.reload();
    await expectIds(['urn:asks', 'needs-auth']);
  });

  test("refines a task, shows the conversation with an artifact's versions, syncs and cancels", async () => {
    const service = await startWithAgent();
    const { page } = await openConsole(service, '/agents/travel');
    const sendMessage = async (label, text) => {
      await button(page, label).click();
      await dialog(page).getByLabel('Message').fill(text);
      await button(dialog(page), 'Send').click();
    };
    await sendMessage('Send test message', 'direct');
    await expectText(page.getByRole('dialog', { name: /without a task/ }), 'No task needed.');
    await page.keyboard.press('Escape');

    await sendMessage('Send test message', 'echo first draft');
    await expectText(card(page, 'Result'), 'first draft');
    await sendMessage('Refine', 'echo second draft');
    await expectText(card(page, 'Result'), 'second draft');
    await page.getByRole('link', { name: 'Conversation' }).click();
    await expectText(card(page, 'Tasks'), /1 echo first draft.*2 echo second draft.*refines task 1/);
    await expectText(card(page, 'report'), 'from task 2', 'second draft');
    await button(page, 'Changes from v1').click();
    await expectText(card(page, 'report').locator('del'), /^first$/);
    await expectText(card(page, 'report').locator('ins'), /^second$/);
    await button(page, 'v1').click();
    await expectText(card(page, 'report'), 'from task 1', 'first draft');

    await page.goBack();
    await sendMessage('Refine', 'held');
    await expectText(page.locator('.summary'), 'Working');
    await button(page, 'Sync').click();
    await expectText(card(page, 'Timeline'), 'Fetched from the agent (working)');
    await service.inbox.sync({ agent: 'travel', taskId: page.url().split('/').at(-1) });
    await expectText(card(page, 'Timeline'), 'Fetched from the agent 2 times (working)');
    await button(page, 'Cancel task').click();
    await button(dialog(page), 'Cancel the task').click();
    await expectText(page.locator('.summary'), 'Canceled');
    await expectText(card(page, 'Timeline'), 'Asked the agent to cancel');
    service.agent.release();
  });

  test('pauses and resumes a subscriber, and replays dead letters after showing their count', async () => {
    const service = await startInbox();
    let code = 500;
    const callback = await record((_request, response) => void (response.statusCode = code));
    await service.inbox.subscribers.set('billing', { url: callback.url, retry: { attempts: 1 } });
    const { page } = await openConsole(service, '/subscribers');
    const billing = page.getByRole('row', { name: /all events/ });
    const letters = card(page, 'Dead letters');

    await button(billing, 'Pause').click();
    // The second click of a slow double click finds the new label.
    await button(billing, 'Resume').dispatchEvent('click', { detail: 2 });
    await expectText(billing, 'Paused');
    for (const id of ['t1', 't2', 't3']) await service.push(status(id, 'working'));
    await expectText(billing, 'Paused 3 0');
    await button(billing, 'Resume').click();
    await expectText(billing, 'Failing 0 3');

    await letters.getByRole('link', { name: 't1' }).click();
    await expectText(card(page, 'Timeline'), 'billing dead letter');
    await page.goBack();

    code = 200;
    const replayed = () => callback.requests.slice(3).map(({ body }) => JSON.parse(body).taskId);
    await button(letters.getByRole('row', { name: /t2/ }), 'Replay').click();
    await button(dialog(page), 'Replay 1 dead letter').click();
    await eventually(() => expect(replayed()).toEqual(['t2']));
    await button(letters, 'Replay all').click();
    await expectText(dialog(page), 'Replay 2 dead letters?');
    expect(replayed()).toEqual(['t2']);
    await button(dialog(page), 'Replay 2 dead letters').click();
    await expectText(letters, '2 dead letters replayed', 'No dead letters');
    await eventually(() => expect(replayed().sort()).toEqual(['t1', 't2', 't3']));
  });

  test('adds an agent, and makes and rotates a webhook whose copied config works', async () => {
    const service = await startInbox();
    const { page } = await openConsole(service, '/agents', {
      permissions: ['clipboard-read', 'clipboard-write'],
    });
    const copyConfig = async () => {
      await page.evaluate(() => navigator.clipboard.writeText(''));
      await button(page, 'Copy').click();
      const config = JSON.parse(await until(() => page.evaluate(() => navigator.clipboard.readText())));
      await page.keyboard.press('Escape');
      return config;
    };
    await button(page, 'Add agent').click();
    await page.keyboard.type('a\n');
    await expectText(dialog(page).getByRole('alert'), 'already an agent "a"');
    await dialog(page).getByLabel(/^Name/).fill('research');
    await page.keyboard.press('Enter');

    await button(page, 'New webhook').click();
    await button(page, 'Make webhook').click();
    const first = await copyConfig();
    expect(first.authentication.scheme).toBe('Bearer');
    expect(await service.push(status('t', 'working'), first)).toMatchObject({ agent: 'research' });

    await button(page, 'Rotate').click();
    await dialog(page).getByRole('combobox').selectOption('No longer');
    await button(dialog(page), 'Rotate').click();
    await button(page, 'A2A 0.3').click();
    const second = await copyConfig();
    expect(second).toMatchObject({ url: first.url, authentication: { schemes: ['Bearer'] } });
    await until(async () => (await post(second, status('t', 'completed'))).status === 202);
    await until(async () => (await post(first, status('t', 'completed'))).status === 401);
    await expectText(page.getByRole('main'), /Last push (just now|\d)/, '0 of 1 ending');
  });

  test('editing an agent keeps its other settings, and never drops its headers unasked', async () => {
    const service = await startWithAgent({ headers: { 'X-Key': 'secret' }, pollAfterMs: 9000 });
    const { page } = await openConsole(service, '/agents/travel');
    const url = `${service.agent.url}/moved`;
    await button(page, 'Edit').click();
    await dialog(page).getByLabel(/^URL/).fill(url);
    await button(page, 'Save').click();
    await expectText(card(page, 'Settings'), url);
    expect(await service.inbox.agents.get('travel')).toMatchObject({
      headerNames: ['X-Key'],
      pollAfterMs: 9000,
    });

    await button(page, 'Edit').click();
    await dialog(page).getByLabel('Remove X-Key').check();
    await button(page, 'Save').click();
    await expectText(card(page, 'Settings'), 'Headers None');
  });

  test('says what is not there, and when the inbox cannot be reached, and recovers', async () => {
    const service = await startInbox();
    const { page } = await openConsole(service, '/nowhere');
    const main = page.getByRole('main');
    await expectText(main, 'no such page');
    await page.goto('/console/agents/a/tasks/late');
    await expectText(main, 'no such task');
    await service.push(status('late', 'working'));
    await expectText(main, 'task.working');

    await page.context().setOffline(true);
    await expectText(main, 'This may be out of date', 'task.working');
    await page.getByRole('link', { name: 'Agents' }).click();
    await expectText(page.getByRole('alert'), 'cannot be reached', 'Try again');
    await page.context().setOffline(false);
    await expectText(main, 'the inbox only listens');
  });

  test('says that Redis is away, and when it is back', async () => {
    const redis = await startRedis();
    const { page } = await openConsole(await startInbox({ redis: redis.url }));
    await expectText(card(page, 'Health'), /Redis.*Connected/);
    await redis.kill();
    await expectText(card(page, 'Health'), /Workers No recent answer Unknown.*Redis.*Unreachable/);
    await expectText(page.getByRole('banner'), 'Redis is unreachable');
    await redis.start();
    await expectText(page.getByRole('banner'), 'Live');
    await expectText(card(page, 'Health'), /Redis.*Connected/);
  });
});
