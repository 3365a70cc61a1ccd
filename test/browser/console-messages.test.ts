import { expect, test } from '@jest/globals';
import { startAgent } from '../support/agents.js';
import { button, card, describeInBrowser, dialog, expectText, openConsole } from '../support/browser.js';
import { withAgent } from '../support/inbox.js';
import { httpAnswer, quickStandIn, standIn, task03 } from '../support/stand-in.js';
import { until } from '../support/until.js';

const answerBox = (page) => page.getByLabel('Your answer');

/** An agent with one question, whose `send` the test then replaces. */
async function asking() {
  let current = task03('t', 'input-required', { question: 'Which city?', messageId: 'q1' });
  const agent = await standIn({ send: () => current, get: () => current });
  const service = await withAgent(agent);
  await service.inbox.waitFor(await service.inbox.send('live', 'Book'));
  const { page } = await openConsole(service, '/agents/live/tasks/t');
  await answerBox(page).waitFor();
  return { ...service, page, moveTo: (task) => (current = task) };
}

describeInBrowser('the console neither loses nor doubles a message', () => {
  test('when its response is lost, and it is sent again or reworded', async () => {
    const service = await withAgent(await startAgent());
    const { page } = await openConsole(service, '/agents/live');
    await page.route('**/messages', (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await button(page, 'Send test message').click();
    const write = async (text) => {
      await dialog(page).getByLabel('Message').fill(text);
      await button(dialog(page), 'Send').click();
    };
    await write('echo once');
    await expectText(dialog(page), 'cannot be reached');
    await write('echo twice');
    await expectText(dialog(page), 'An earlier wording', 'Send anyway');
    await page.keyboard.press('Escape');
    await button(page, 'Send test message').click();
    await write('echo once');
    await expectText(card(page, 'Result'), 'echo once');
    expect(service.agent.messages.map(({ text }) => text)).toEqual(['echo once']);
  });

  test('when its outcome is unknown: it is sent again only by force, after a reload too', async () => {
    const { agent, page, moveTo } = await asking();
    const works = agent.send;
    agent.send = () => httpAnswer(504);
    await answerBox(page).fill('   ');
    await button(page, 'Send answer').click();
    await expectText(page.getByRole('alert'), 'Type something');
    await answerBox(page).fill('Paris');
    await button(page, 'Send answer').click();
    await expectText(card(page, 'The agent asks'), 'may have reached the agent');
    await Promise.all([page.waitForResponse('**/reply'), button(page, 'Send answer').click()]);
    expect([agent.callsOf('send').length, await answerBox(page).inputValue()]).toEqual([2, 'Paris']);

    await page.reload();
    agent.send = () => (moveTo(task03('t', 'completed', { texts: ['Booked'] })), works());
    await answerBox(page).fill('Paris');
    await page.getByLabel('Send anyway').check();
    await button(page, 'Send answer').click();
    await expectText(card(page, 'Result'), 'Booked');
    expect([agent.callsOf('send').length, await page.locator('.question').count()]).toEqual([3, 0]);
  });

  test('when someone else answers first, and the agent asks its next question', async () => {
    const { inbox, page, moveTo, agent } = await asking();
    await answerBox(page).fill('Paris');
    moveTo(task03('t', 'input-required', { question: 'Which day?', messageId: 'q2' }));
    await inbox.reply({ agent: 'live', taskId: 't' }, 'Rome');
    await expectText(card(page, 'Your answer was not sent'), /another answer first: “Rome”.*Paris/);
    await button(page, 'Discard it').click();
    await expectText(card(page, 'The agent asks'), 'Which day?');
    expect([await answerBox(page).inputValue(), agent.callsOf('send').length]).toEqual(['', 2]);
  });

  test('when a slow send is closed: it does not jump to the task over a form in use', async () => {
    let answer;
    const agent = await quickStandIn({ send: () => new Promise((resolve) => (answer = resolve)) });
    const { page } = await openConsole(await withAgent(agent), '/agents/live');
    await button(page, 'Send test message').click();
    await page.keyboard.type('Slow');
    await page.keyboard.press('Control+Enter');
    await until(() => answer);
    await page.keyboard.press('Escape');
    await button(page, 'Edit').click();
    await dialog(page).getByLabel('Headers').fill('X-Half: typ');
    answer(task03('t', 'completed'));
    await expectText(page.locator('.page-head'), 'Your message was sent. Open its task');
    expect(await dialog(page).getByLabel('Headers').inputValue()).toBe('X-Half: typ');
  });

  test("with a 0.3 agent, and with the keyboard alone on a task's page", async () => {
    const service = await withAgent(await startAgent('0.3'));
    const sent = await service.inbox.send('live', 'ask');
    const { page } = await openConsole(service, `/agents/live/tasks/${sent.taskId}`, {
      permissions: ['clipboard-read', 'clipboard-write'],
    });
    const tabTo = (locator) =>
      until(
        async () => (
          await page.keyboard.press('Tab'),
          locator.evaluate((element) => element === document.activeElement)
        ),
      );
    for (const [index, city] of ['Paris', 'Rome'].entries()) {
      await until(
        async () => (await card(page, 'Timeline').getByText('task.input-required').count()) === index + 1,
      );
      await tabTo(answerBox(page));
      await page.keyboard.type(city);
      await tabTo(button(page, 'Send answer'));
      await page.keyboard.press('Enter');
    }
    await expectText(page.locator('.summary'), 'Confirmed');
    await expectText(card(page, 'History'), /You.*ask.*Paris.*Rome/);
    await tabTo(button(card(page, 'Result'), 'Copy'));
    await page.keyboard.press('Enter');
    await until(async () => (await page.evaluate(() => navigator.clipboard.readText())) === 'Paris and Rome');
    await tabTo(button(page, 'Refine'));
    await page.keyboard.press('Enter');
    await page.keyboard.type('echo shorter');
    await page.keyboard.press('Control+Enter');
    await expectText(card(page, 'Result'), 'echo shorter');
  });
});
