import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { startAgent } from '../support/agents.js';
import { describeInBrowser, expectText, openPage } from '../support/browser.js';
import { freePort } from '../support/http.js';
import { envFor, startInbox } from '../support/inbox.js';
import { launch, ROOT } from '../support/processes.js';
import { standIn, task03 } from '../support/stand-in.js';
import { until } from '../support/until.js';
import request from 'supertest';

async function startApp(env = {}, startItsAgent = startAgent) {
  const [service, agent, port] = [await startInbox(), await startItsAgent(), await freePort()];
  const app = launch(process.execPath, [`${ROOT}examples/tenants/app.js`, agent.url], {
    env: { ...envFor(service.options), PORT: port, INBOX_URL: service.url, ...env },
  });
  const [, url] = await app.prints(/Open (\S+)/);
  const as = (name) => request.agent(url).auth(name, `${name}-password`);
  return { ...service, agent, app, url, inboxUrl: service.url, as };
}

test("the multi-tenant example uses each customer's key, reminds and then cancels, and erases one customer", async () => {
  const { inbox, agent, app, as, task } = await startApp({ REMIND_MS: 1, CANCEL_MS: 50 });
  const begin = async (name, text) => (await as(name).post('/jobs').send({ text }).expect(202)).body.taskId;
  const [asked, other] = [await begin('acme', 'ask'), await begin('globex', 'chunks')];
  await app.prints(/Reminder for acme: "Which city\?"/);
  await until(async () => (await task(asked, 'writer')).state === 'canceled');
  expect(app.stdout.match(/Reminder/g)).toHaveLength(1);
  const keysFor = (taskId) =>
    new Set(
      agent.calls
        .filter(({ body }) => JSON.stringify(body ?? '').includes(taskId))
        .map(({ headers }) => headers.authorization),
    );
  expect(keysFor(asked)).toEqual(new Set(['Bearer key-of-acme']));

  await as('globex').post(`/jobs/${asked}/key`).expect(404);
  const { body: key } = await as('acme').post(`/jobs/${asked}/key`).expect(200);
  await request(key.url)
    .get(`/stream?access_token=${key.token}`)
    .expect(200, /task\.canceled/);
  await as('acme').delete('/account').expect(200, { erased: 1 });
  expect((await inbox.tasks.list()).items).toMatchObject([{ taskId: other }]);
  expect(await app.stop('SIGINT')).toBe(0);
});

/** The example with an agent that asks "Refund 5?". `ask` replaces the question, and resolves to its id. */
async function startAsking() {
  let question = 'Refund 5?';
  const current = () => task03('t', 'input-required', { question, messageId: question });
  const send = ({ message }) => (message.taskId ? task03('t', 'working') : current());
  const started = await startApp({}, () => standIn({ send, get: current }));
  await started.as('acme').post('/jobs').send({ text: 'Hi' }).expect(202);
  await until(() => started.task('t', 'writer'));
  const ask = async (text) => {
    question = text;
    return (await started.inbox.sync({ agent: 'writer', taskId: 't' })).openQuestion;
  };
  return { ...started, ask };
}

test('the multi-tenant example never gives a "yes" to a question that has just taken the place of another', async () => {
  const { as, agent, ask } = await startAsking();
  const [first, second] = [await ask('Refund 5?'), await ask('Refund 5000?')];
  const { url, token } = (await as('acme').post('/jobs/t/key')).body;
  const answer = (inReplyTo) =>
    request(url).post('/reply').auth(token, { type: 'bearer' }).send({ text: 'yes', inReplyTo });
  await answer(first).expect(409, /question_closed/);
  await answer(undefined).expect(409, /question_required/);
  expect(agent.callsOf('send')).toHaveLength(1);
  await answer(second).expect(200);
});

describeInBrowser("the multi-tenant example's page", () => {
  test('sends an answer only to the question that it was typed for', async () => {
    const { url, inboxUrl, agent, ask } = await startAsking();
    const { page } = await openPage(url, {
      otherOrigin: inboxUrl,
      httpCredentials: { username: 'acme', password: 'acme-password' },
    });
    await page.goto('/#t');
    await expectText(page.getByRole('status'), 'Refund 5?');
    await page.getByLabel('Message').pressSequentially('yes');
    await ask('Refund 5000?');
    await expectText(page.getByRole('status'), 'Refund 5000?');
    await page.keyboard.press('Enter');
    await expectText(page.getByRole('status'), /question_closed.*Refund 5000\?/);
    expect(agent.callsOf('send')).toHaveLength(1);
    await page.keyboard.type('no');
    await page.keyboard.press('Enter');
    await until(() => agent.callsOf('send').length === 2);
  });

  test('plays a conversation with the inbox on another origin, through the end of its key, and saves a file', async () => {
    const file = { kind: 'file', file: { name: 'report.txt', bytes: btoa('The report') } };
    let task = task03('t', 'input-required', { question: 'Which city?' });
    const send = ({ message }) =>
      message.taskId
        ? (task = task03('t', 'completed', { artifacts: [{ artifactId: 'a', parts: [file] }] }))
        : task;
    const { url, inboxUrl, inbox } = await startApp({}, () => standIn({ send, get: () => task }));
    const { page } = await openPage(url, {
      otherOrigin: inboxUrl,
      httpCredentials: { username: 'acme', password: 'acme-password' },
    });
    const streams = [];
    page.on(
      'response',
      (response) => response.ok() && response.url().includes('/stream') && streams.push(response.url()),
    );
    await page.goto('/');
    await page.getByLabel('Message').fill('Hi');
    await page.keyboard.press('Enter');
    await expectText(page.getByRole('status'), 'Which city?');
    await inbox.keys.delete((await inbox.keys.list()).items[0].id);
    await until(() => new Set(streams).size === 2);
    expect(new URL(streams[0]).origin).not.toBe(url);

    await page.getByLabel('Message').pressSequentially('Rome');
    await page.keyboard.press('Enter');
    const [download] = await Promise.all([
      page.waitForEvent('download'),
      page.getByRole('link', { name: 'report.txt' }).click(),
    ]);
    expect(readFileSync(await download.path(), 'utf8')).toBe('The report');
    expect((await inbox.audit.list()).items[0]).toMatchObject({
      by: 'page of acme',
      action: 'reply',
      taskId: 't',
    });
  });

  test('shows a task live, and the same after a reload', async () => {
    const { url, inboxUrl, agent } = await startApp();
    const { page } = await openPage(url, {
      otherOrigin: inboxUrl,
      httpCredentials: { username: 'acme', password: 'acme-password' },
    });
    await page.goto('/');
    await page.getByLabel('Message').fill('held');
    await page.keyboard.press('Enter');
    await expectText(page.getByRole('status'), 'task.working');
    agent.release();
    for (const reload of [false, true]) {
      if (reload) await page.reload();
      await expectText(page.getByRole('status'), 'task.completed');
      expect(await page.locator('pre').innerText()).toBe('100!');
    }
  });
});
