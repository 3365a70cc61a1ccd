// A person decides in the console on a tool call that Google ADK wants confirmed.
import { expect, test } from '@jest/globals';
import { button, card, describeInBrowser, expectText, openConsole } from '../../support/browser.js';
import { cleanUp } from '../../support/cleanup.js';
import { withAgent } from '../../support/inbox.js';
import { SERVERS } from '../servers.js';
import { startAgent } from './agent.js';

describeInBrowser('the console, with Google ADK', () => {
  test('the tool runs on Approve, and not on Reject', async () => {
    const service = await withAgent(
      await startAgent(SERVERS['adk-python']),
      {},
      { env: { INBOX_AGENT_TIMEOUT_MS: '60000' } },
    );
    const { inbox } = service;
    const sent = [];
    for (let count = 0; count < 2; count += 1) {
      sent.push(await inbox.send('live', 'Refund'));
      await inbox.waitFor(sent.at(-1));
    }
    const { page } = await openConsole(service, '/questions');
    await page.getByRole('link', { name: 'Approve refund?' }).first().click();
    await expectText(
      card(page, 'The agent needs a decision'),
      'It would run refund',
      'order A-12',
      'euros 50',
    );
    await button(page, 'Approve').click();
    await expectText(card(page, 'Result'), 'Refunded 50 EUR for A-12');
    await page.getByRole('link', { name: 'Next question' }).click();
    await button(page, 'Reject').click();
    await expectText(card(page, 'Result'), 'Not refunded');
    const outcomes = await Promise.all(sent.map((each) => inbox.outcome(each)));
    expect(outcomes.map(({ text }) => text)).toEqual(['Refunded 50 EUR for A-12', 'Not refunded']);
    // The page must be closed before its browser is.
    await cleanUp();
  });
});
