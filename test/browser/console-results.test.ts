import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { startAgent } from '../support/agents.js';
import { button, card, describeInBrowser, expectText, openConsole, taskIds } from '../support/browser.js';
import { record } from '../support/http.js';
import { post, startInbox, withAgent } from '../support/inbox.js';
import { status } from '../support/pushes.js';
import { httpAnswer, standIn, task03 } from '../support/stand-in.js';
import { folderArchive } from '../support/storage.js';
import { eventually, until } from '../support/until.js';

const file = (name, bytes) => ({
  kind: 'file',
  file: { name, bytes: Buffer.from(bytes).toString('base64') },
});
const text = (value) => ({ kind: 'text', text: value });
const ended = (id, parts) =>
  task03(id, 'completed', { artifacts: [{ artifactId: 'out', name: 'report', parts }] });
const sha = (bytes) => createHash('sha256').update(bytes).digest('hex');

/** Each send's text names the task that answers it. */
const agentWith = (tasks) =>
  standIn({ send: ({ message }) => tasks[message.parts[0].text], get: ({ id }) => tasks[id] });

const LIST_ZIP = `import hashlib, json, sys, zipfile
zip = zipfile.ZipFile(sys.argv[1])
print(json.dumps({name: hashlib.sha256(zip.read(name)).hexdigest() for name in zip.namelist()}))`;

describeInBrowser('results in the console', () => {
  test('files come first and whole, and "Save all" gives each, an archived one too, under a safe name', async () => {
    const film = randomBytes(11 << 20);
    const parts = [
      text('The report'),
      file('a.txt', 'one '),
      file('a.txt', 'two'),
      file('../A.txt', 'x'),
      file('_A.txt', 'y'),
      file('film.bin', film),
    ];
    const service = await withAgent(await agentWith({ t: ended('t', parts) }), {}, folderArchive().options);
    const task = await service.inbox.waitFor(await service.inbox.send('live', 't'));
    expect(task.artifacts[0].parts.at(-1).stored.size).toBe(film.length);
    const { page } = await openConsole(service, '/agents/live/tasks/t');
    await expectText(card(page, 'Result'), /4 files, 11\.5 MB Save all a\.txt 7 B.*film\.bin.*The report/);
    const [download] = await Promise.all([page.waitForEvent('download'), button(page, 'Save all').click()]);
    expect(
      JSON.parse(execFileSync('python3', ['-c', LIST_ZIP, await download.path()], { encoding: 'utf8' })),
    ).toEqual({
      'a.txt': sha('one two'),
      '_A.txt': sha('x'),
      '_A-2.txt': sha('y'),
      'film.bin': sha(film),
    });
  });

  test('a version is compared with the one that it refines, by content, and what is unchanged is folded', async () => {
    const words = Array.from({ length: 400 }, (_, index) => `w${index}`).join(' ');
    const version = (id, bytes) => ended(id, [file('logo.bin', bytes), text(`${words} ${id}`)]);
    const service = await withAgent(
      await agentWith({
        one: version('one', 'aaa'),
        two: version('two', 'aaa'),
        three: version('three', 'bbb'),
      }),
    );
    const { inbox } = service;
    const first = await inbox.waitFor(await inbox.send('live', 'one'));
    for (const id of ['two', 'three']) await inbox.waitFor(await inbox.refine(first, id));
    const { page } = await openConsole(service, '/agents/live/contexts/ctx');
    await button(page, 'Changes from v1').click();
    const diff = card(page, 'report').locator('.diff');
    await expectText(diff, /logo\.bin, 3 B, other content.*Show 3\d\d unchanged words.*w399 onethree/);
    expect(await diff.innerText()).not.toContain('w200');
    await diff.getByRole('button').click();
    await expectText(diff, 'w200');
  });

  test('a failed task begins with its reason, and an incomplete result says so', async () => {
    const tasks = { failed: task03('failed', 'failed', { question: 'No seats', texts: ['Half a plan'] }) };
    const agent = await agentWith(tasks);
    tasks.linked = ended('linked', [
      text('See the file'),
      { kind: 'file', file: { uri: `${agent.url}/gone` } },
    ]);
    const service = await withAgent(agent, { fileOrigins: [agent.url] });
    for (const id of ['failed', 'linked']) await service.inbox.waitFor(await service.inbox.send('live', id));
    const { page } = await openConsole(service, '/agents/live/tasks/failed');
    await expectText(
      page.getByRole('main'),
      /The task failed .*No seats Result may be unfinished.*Half a plan/,
    );
    await page.goto('/console/agents/live/tasks/linked');
    await expectText(page.locator('.summary'), 'Incomplete');
    await expectText(card(page, 'Result'), /This result is incomplete.*404.*See the file/);
  });

  test("an unreachable agent's tasks have a count and a list", async () => {
    const agent = await standIn({ send: () => task03('t', 'working'), get: () => httpAnswer(503) });
    const service = await withAgent(agent);
    await service.inbox.send('live', 'Work');
    await service.push(status('other', 'working'));
    const { page } = await openConsole(service, '/agents/live');
    await expectText(page.getByRole('main'), 'Open tasks 1 1 cannot be fetched');
    await page.getByRole('link', { name: 'Overview' }).click();
    await page.getByRole('link', { name: /^Unreachable 1/ }).click();
    await eventually(async () =>
      expect([await page.getByLabel('State').inputValue(), await taskIds(page)]).toEqual([
        'unreachable',
        ['t'],
      ]),
    );
  });

  test('rejections are counted for each webhook, by its name', async () => {
    const service = await startInbox();
    for (const [name, times] of Object.entries({ Staging: 2, Production: 1 })) {
      const webhook = await service.inbox.webhooks.create('a', { name });
      for (let push = 0; push < times; push += 1)
        await post({ ...webhook, token: 'wrong' }, status('t', 'working'));
    }
    const { page } = await openConsole(service, '/agents/a');
    await expectText(card(page, 'Pushes that were not taken'), 'at “Production” 1×', 'at “Staging” 2×');
  });

  test('a delivered ending is delivered, whatever came after it', async () => {
    const service = await startInbox();
    await service.inbox.subscribe('endings', { 'task.completed': () => {} });
    await service.push(status('t', 'completed'));
    await service.push({
      artifactUpdate: {
        taskId: 't',
        contextId: 'ctx',
        artifact: { artifactId: 'late', parts: [{ text: 'Late' }] },
      },
    });
    await until(async () => (await service.events('t')).at(-1).type !== 'task.completed');
    const { page } = await openConsole(service, '/agents/a/tasks/t');
    await expectText(card(page, 'Subscribers'), /1 delivered · \d not wanted Delivered$/);
  });

  test('a backlog leaves out a task of whose events none is wanted any more', async () => {
    const service = await startInbox();
    const { subscribers } = service.inbox;
    await subscribers.set('billing', { url: (await record()).url });
    await subscribers.pause('billing');
    await service.push(status('unwanted', 'working'));
    await service.push(status('owed', 'working'));
    await service.push(status('owed', 'completed'));
    await subscribers.update('billing', { events: ['task.completed'] });
    const { page } = await openConsole(service, '/subscribers/billing');
    await eventually(async () => expect(await taskIds(card(page, 'Backlog'))).toEqual(['owed']));
  });

  test("search takes a label's value and an id's end, in any case", async () => {
    const service = await withAgent(await startAgent());
    const { taskId } = await service.inbox.waitFor(
      await service.inbox.send('live', 'echo', { labels: { a: '1', b: '2', order: 'Q-77' } }),
    );
    await service.push(status('other', 'working'));
    const { page } = await openConsole(service);
    for (const search of [taskId.slice(-6).toUpperCase(), 'q-77']) {
      await page.goto(`/console/tasks?search=${search}`);
      await eventually(async () =>
        expect(await taskIds(page)).toEqual([expect.stringContaining(taskId.slice(-6))]),
      );
    }
    await expectText(page.locator('tbody'), 'order:Q-77');
  });
});
