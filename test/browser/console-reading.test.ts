import { expect, test } from '@jest/globals';
import { startAgent } from '../support/agents.js';
import {
  button,
  card,
  describeInBrowser,
  downloaded,
  expectText,
  openConsole,
  taskIds,
} from '../support/browser.js';
import { connect, post, startInbox, withAgent } from '../support/inbox.js';
import { snapshot, status } from '../support/pushes.js';
import { eventually, inLanes, until } from '../support/until.js';

describeInBrowser('reading and finding in the console', () => {
  test('2,000 chunks of Markdown are one entry, and one result: live, rendered, and saved whole', async () => {
    const service = await startInbox({ rateLimit: 0, roles: ['ingest', 'api'] });
    const pieces = ['# Report\n\n', ...Array.from({ length: 1999 }, (_, index) => `- line ${index}\n`)];
    const partOf = (part) => ({
      artifactUpdate: {
        taskId: 't',
        contextId: 'ctx',
        append: true,
        artifact: { artifactId: 'out', name: 'report', parts: [part] },
      },
    });
    // A worker that starts after the pushes applies them in batches, at a fraction of the cost.
    let worker;
    const stream = async (parts) => {
      await worker?.close();
      for (const part of parts) await post(service.webhook, partOf(part));
      await (worker = await connect(service.options)).startWorkers();
    };
    await stream([
      { text: pieces[0], mediaType: 'text/markdown' },
      ...pieces.slice(1, 1000).map((text) => ({ text })),
      { data: { rows: 2 } },
    ]);
    const { page } = await openConsole(service, '/agents/a/tasks/t');
    const result = card(page, 'Result');
    await expectText(result, 'so far', 'line 998');
    await page.goto('about:blank');
    await stream(pieces.slice(1000, -1).map((text) => ({ text })));
    await page.goto('/console/agents/a/tasks/t');
    await expectText(result, 'line 1997');
    await stream([{ text: pieces.at(-1) }]);

    await expectText(result, 'line 1998');
    expect([
      await result.getByRole('heading', { name: 'Report', exact: true }).count(),
      await result.locator('li').count(),
    ]).toEqual([1, 1999]);
    await expectText(card(page, 'Timeline'), 'report, 2,001 times');
    expect(await card(page, 'Timeline').locator('.entry').count()).toBe(1);
    expect(await downloaded(page, button(result, 'Save').first())).toEqual({
      name: 'report.md',
      text: pieces.join(''),
    });
    expect(await downloaded(page, button(result, 'Save').last())).toEqual({
      name: 'report.json',
      text: '{\n  "rows": 2\n}',
    });
    await button(result, 'Plain text').click();
    await expectText(result, '# Report - line 0');
  });

  test('a short text and an answer in a message can be saved too, under names that follow the media type', async () => {
    const service = await startInbox();
    const parts = [
      { text: 'a,*b*', mediaType: 'text/csv' },
      { raw: 'AA==', mediaType: 'image/png' },
    ];
    await service.push({
      task: {
        ...snapshot('files', 'completed').task,
        artifacts: [{ artifactId: 'out', name: 'table', parts }],
      },
    });
    await service.push(status('said', 'completed', { text: 'It is **42**.' }));
    const { page } = await openConsole(service, '/agents/a/tasks/files');
    await expectText(card(page, 'Result'), 'a,*b*', 'table.png');
    expect(await downloaded(page, button(page, 'Save'))).toEqual({ name: 'table.csv', text: 'a,*b*' });
    await page.goto('/console/agents/a/tasks/said');
    await expectText(card(page, 'Result'), 'It is 42.');
    await card(page, 'Timeline').getByText('It is **42**.').hover();
    expect(await downloaded(page, button(card(page, 'Timeline'), 'Save'))).toEqual({
      name: 'message.txt',
      text: 'It is **42**.',
    });
  });

  test('search takes what people paste, and a row says what was asked and which label matched', async () => {
    const service = await withAgent(await startAgent());
    const { inbox } = service;
    const sent = await inbox.send('live', 'echo the Q1 report', { labels: { a: '1', b: '2', order: '7' } });
    await inbox.waitFor(sent);
    await service.push(status('other', 'working'));
    const [{ id }] = await service.eventsOf(sent);
    await inbox.agents.delete('live');
    const { page } = await openConsole(service, '/tasks');
    const { taskId } = sent;
    for (const text of [
      taskId,
      taskId.slice(0, 8),
      `${taskId.slice(0, 8)}…${taskId.slice(-6)}`,
      `"${taskId}",`,
      id,
      'order: 7',
    ]) {
      await page.goto(`/console/tasks?${new URLSearchParams({ search: text })}`);
      await eventually(async () =>
        expect([text, await taskIds(page)]).toEqual([text, [expect.stringContaining(taskId.slice(0, 8))]]),
      );
    }
    await expectText(page.locator('tbody'), 'echo the Q1 report', 'order:7');
  });

  test('Back returns to the search and to the place in the list', async () => {
    const service = await startInbox();
    await inLanes(50, (index) => service.push(status(`job-${index}`, 'working')));
    const { page } = await openConsole(service, '/tasks', { viewport: { width: 1200, height: 500 } });
    await until(async () => (await taskIds(page)).length === 50);
    await page.getByRole('searchbox').fill('job-');
    await page.keyboard.press('Enter');
    const link = page.locator('tbody a.id').nth(40);
    await page.waitForURL(/search/);
    const top = await until(async () => (await link.scrollIntoViewIfNeeded(), page.evaluate(() => scrollY)));
    await link.click();
    await card(page, 'Timeline').waitFor();
    await page.goBack();
    await eventually(async () =>
      expect([await page.getByRole('searchbox').inputValue(), await page.evaluate(() => scrollY)]).toEqual([
        'job-',
        top,
      ]),
    );

    // The pause after typing never ends.
    await page.evaluate(
      () =>
        (window.setTimeout = new Proxy(setTimeout, {
          apply: (own, _, [run, ms]) => own(run, ms === 250 ? 1e9 : ms),
        })),
    );
    await page.getByRole('searchbox').fill('job-4');
    await page.locator('tbody a.id').first().click();
    await page.goBack();
    await eventually(async () => expect(await page.getByRole('searchbox').inputValue()).toBe('job-4'));
  });
});
