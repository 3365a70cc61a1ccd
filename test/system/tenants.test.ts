import { expect, test } from '@jest/globals';
import { startAgent } from '../support/agents.js';
import { describeInBrowser, expectText, openPage } from '../support/browser.js';
import { freePort } from '../support/http.js';
import { envFor, startInbox } from '../support/inbox.js';
import { launch, ROOT } from '../support/processes.js';
import { until } from '../support/until.js';
import request from 'supertest';

async function startApp(env = {}) {
  const [service, agent, port] = [await startInbox(), await startAgent(), await freePort()];
  const app = launch(process.execPath, [`${ROOT}examples/tenants/app.js`, agent.url], {
    env: { ...envFor(service.options), PORT: port, ...env },
  });
  const [, url] = await app.prints(/Open (\S+)/);
  const as = (name) => request.agent(url).auth(name, `${name}-password`);
  return { ...service, agent, app, url, as };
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

  await as('globex').get(`/jobs/${asked}/events`).expect(404);
  await as('acme')
    .get(`/jobs/${asked}/events`)
    .expect(200, /task\.canceled/);
  await as('acme').delete('/account').expect(200, { erased: 1 });
  expect((await inbox.tasks.list()).items).toMatchObject([{ taskId: other }]);
  expect(await app.stop('SIGINT')).toBe(0);
});

describeInBrowser("the multi-tenant example's page", () => {
  test('shows a task live, and the same after a reload', async () => {
    const { url, agent } = await startApp();
    const { page } = await openPage(url, {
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
