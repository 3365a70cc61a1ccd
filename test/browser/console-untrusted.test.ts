import { expect, test } from '@jest/globals';
import { button, card, describeInBrowser, downloaded, expectText, openConsole } from '../support/browser.js';
import { record } from '../support/http.js';
import { post, startInbox } from '../support/inbox.js';
import { snapshot, status } from '../support/pushes.js';
import { until } from '../support/until.js';

const MARKUP = '<script>alert(1)</script><img src=x onerror=alert(2)>';

/** A task `t` that has these artifacts. */
const taskWith = (...artifacts) => ({ task: { ...snapshot('t', 'working').task, artifacts } });

async function expectSmallPage(page, characters = 100_000) {
  expect(await page.locator('*').count()).toBeLessThan(3000);
  expect(await page.evaluate(() => document.body.textContent.length)).toBeLessThan(characters);
}

describeInBrowser("the console, with an agent's untrusted content", () => {
  test('shows markup as text, wherever it stands', async () => {
    const service = await startInbox();
    const id = `${MARKUP}/../?#%`;
    const { task } = snapshot(id, 'input-required', { contextId: id, text: MARKUP });
    const parts = [{ text: MARKUP }, { data: { [MARKUP]: MARKUP } }, { raw: 'AA==', filename: MARKUP }];
    const artifacts = [{ artifactId: 'out', name: MARKUP, description: MARKUP, parts }];
    await service.push({ task: { ...task, artifacts, metadata: { note: MARKUP } } });
    const { page } = await openConsole(service, '/tasks');
    const expectOnlyText = async (locator) => {
      await expectText(locator, MARKUP);
      expect(await page.locator('main script, main img').count()).toBe(0);
    };

    await expectOnlyText(page.locator('tbody'));
    await page.locator('tbody a.id').click();
    await expectOnlyText(card(page, 'Result').locator('.markdown'));
    await page.reload();
    for (const name of ['The agent asks', 'Timeline', 'Details']) await expectOnlyText(card(page, name));
    await page.getByRole('link', { name: 'Conversation' }).click();
    await expectOnlyText(card(page, MARKUP).locator('.markdown'));
  });

  test('links only http(s) URLs, and downloads files without rendering them', async () => {
    const service = await startInbox();
    const linked = ['https://files.example/a.pdf', 'http://files.example/b.pdf'];
    const unlinked = [
      'javascript:alert(1)',
      ' JavaScript:alert(1)//https://x',
      'data:text/html,hi',
      '//files.example',
      '/console',
      `${service.url}/console`,
    ];
    const files = [
      ['page.html', 'text/html'],
      ['image.svg', 'image/svg+xml'],
    ];
    const raw = Buffer.from(MARKUP).toString('base64');
    await service.push(
      taskWith(
        { artifactId: 'urls', parts: [...linked, ...unlinked].map((url) => ({ url })) },
        { artifactId: 'files', parts: files.map(([filename, mediaType]) => ({ raw, filename, mediaType })) },
      ),
    );
    const { page } = await openConsole(service, '/agents/a/tasks/t');
    const artifacts = card(page, 'Result');

    await expectText(artifacts, ...unlinked);
    const links = await artifacts.locator('a').evaluateAll((all) => all.map(({ href, rel }) => [href, rel]));
    expect(links).toEqual(linked.map((url) => [url, 'noopener noreferrer']));
    for (const [name] of files)
      expect(await downloaded(page, button(page, `Download ${name}`))).toEqual({ name, text: MARKUP });
    expect(
      page
        .context()
        .pages()
        .map((each) => each.url()),
    ).toEqual([`${service.url}/console/agents/a/tasks/t`]);
  });

  test('renders Markdown without its markup, its unsafe links or its images', async () => {
    const service = await startInbox();
    const links = [
      'javascript:alert(1)',
      'JaVa&#115;cript:alert(1)',
      'data:text/html,hi',
      '/console/agents',
      '//files.example',
      `${service.url}/v1`,
    ];
    const text = [
      `**Bold** &amp; ${MARKUP}`,
      '<iframe src="https://files.example"></iframe>',
      ...links.map((url) => `[link](${url}) <${url}>`),
      '![A pixel](https://files.example/pixel.png) [safe](https://files.example/a "title\\" onclick=\\"alert(1)")',
      `\`\`\`html onload=alert(1)\n${MARKUP}\n\`\`\``,
      `${'*a '.repeat(10_000)}deep${' a*'.repeat(10_000)}`,
      `${'> '.repeat(5000)}quoted`,
    ].join('\n\n');
    await service.push(taskWith({ artifactId: 'out', parts: [{ text }] }));

    const { page } = await openConsole(service, '/agents/a/tasks/t');
    const shown = card(page, 'Result').locator('.markdown');
    await expectText(shown, `Bold & ${MARKUP}`, '<iframe', '[Image: A pixel]', 'deep');
    const found = await shown.locator('*').evaluateAll((all) => ({
      tags: [...new Set(all.map(({ localName }) => localName))].sort(),
      attributes: [...new Set(all.flatMap((element) => element.getAttributeNames()))].sort(),
      links: all.flatMap(({ href }) => href ?? []),
    }));
    expect(found).toEqual({
      tags: ['a', 'blockquote', 'em', 'p', 'pre', 'span', 'strong'],
      attributes: ['href', 'rel', 'target', 'title'],
      links: ['https://files.example/pixel.png', 'https://files.example/a'],
    });
  });

  test('draws only the start of a 10 MB artifact, offers all of it, and fetches it once', async () => {
    const service = await startInbox();
    const text = 'Ten bytes.'.repeat(1_000_000);
    await service.push(taskWith({ artifactId: 'big', parts: [{ text }] }));
    const { page, urls } = await openConsole(service, '/agents/a/tasks/t');

    await expectText(card(page, 'Result'), 'The first 250,000 of 10,000,000 characters');
    await expectSmallPage(page, 300_000);
    const file = await downloaded(page, button(page, 'Save'));
    expect([file.name, file.text === text]).toEqual(['big.txt', true]);
    await until(() => urls.filter((url) => url.includes('/deliveries')).length > 1);
    expect(urls.filter((url) => url.endsWith('/v1/agents/a/tasks/t'))).toHaveLength(1);
  });

  test('draws only the start of deep JSON, of many parts and of many artifacts', async () => {
    const service = await startInbox();
    const data = JSON.parse(`${'['.repeat(80)}${'1,'.repeat(200_000)}1${']'.repeat(80)}`);
    await service.push(
      taskWith(
        { artifactId: 'deep', parts: [{ data }] },
        { artifactId: 'parts', parts: Array.from({ length: 5000 }, (_, data) => ({ data })) },
        ...Array.from({ length: 200 }, (_, index) => ({ artifactId: `a${index}`, parts: [{ text: 'x' }] })),
      ),
    );
    const { page } = await openConsole(service, '/agents/a/tasks/t');

    await expectText(card(page, 'Result'), 'Only the start is shown', '4,990 left', '192 left');
    await expectSmallPage(page);
    expect((await downloaded(page, button(page, 'Save').first())).text).toBe(JSON.stringify(data));
  });

  test('draws both ends of a task with 10,000 events, and follows it', async () => {
    const service = await startInbox({ env: { INBOX_RATE_LIMIT: '0' } });
    // Each artifact of a snapshot makes an event, which is quicker than a push for each.
    await service.push(status('t', 'working', { second: 0, text: 'The beginning' }));
    for (let round = 0; round < 50; round += 1) {
      const artifacts = Object.fromEntries(
        Array.from({ length: 200 }, (_, index) => [`a${index}`, [`${round}`]]),
      );
      await post(service.webhook, snapshot('t', 'working', { second: 0, text: 'The beginning', artifacts }));
    }
    await service.push(status('t', 'working', { second: 1, text: 'Nearly there' }));
    const { page } = await openConsole(service, '/agents/a/tasks/t');
    const timeline = card(page, 'Timeline');

    await expectText(timeline, '10,002 events', /The beginning.*9,922 more entries.*Nearly there/);
    await expectSmallPage(page);
    await button(page, 'Show next').click();
    await expectText(timeline, '9,822 more entries');
    await service.push(status('t', 'working', { second: 2, text: 'One more' }));
    await expectText(timeline, '10,003 events', /Nearly there.*One more/);
  });

  test('no page scrolls sideways in a narrow window, however long the words', async () => {
    const service = await startInbox();
    const [name, long] = ['n'.repeat(64), 'w'.repeat(400)];
    await service.inbox.agents.set(name);
    await service.inbox.subscribe(
      name,
      { '*': () => Promise.reject(new Error(long)) },
      { retry: { attempts: 1 } },
    );
    const webhook = await service.inbox.webhooks.create(name);
    await service.push(
      snapshot(long, 'input-required', { contextId: long, text: long, artifacts: { [long]: [long] } }),
      webhook,
    );
    await until(async () => (await service.inbox.overview()).deadLetters > 0);
    await service.inbox.agents.update(name, { url: (await record()).url });
    await service.inbox.queue.hold();
    const labels = { [name]: name };
    await service.inbox.groups.create(long, { members: { [long]: { agent: name, text: long } }, labels });
    await service.inbox.keys.create({ name, can: ['read'], labels });
    const { page } = await openConsole(service, '', { viewport: { width: 360, height: 700 } });

    const agent = `/agents/${name}`;
    for (const path of [
      '',
      '/tasks',
      '/questions',
      '/sends',
      '/groups',
      `/groups/${long}`,
      '/keys',
      '/audit',
      '/agents',
      agent,
      `${agent}/tasks/${long}`,
      `${agent}/contexts/${long}`,
      '/subscribers',
      `/subscribers/${name}`,
    ]) {
      await page.goto(`/console${path}`);
      await page.locator('main:has(.card):not(:has(.loading))').waitFor();
      const overflow = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
      expect([path, overflow]).toEqual([path, 0]);
    }
  });
});
