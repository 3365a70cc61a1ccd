import { spawnSync } from 'node:child_process';
import { expect, test } from '@jest/globals';
import request from 'supertest';
import { startAgent } from '../support/agents.js';
import { freePort } from '../support/http.js';
import { envFor, freshOptions, startInbox } from '../support/inbox.js';
import { startKit } from '../support/kit.js';
import { launch, ROOT } from '../support/processes.js';
import { eventually } from '../support/until.js';

const hasPython = spawnSync('python3', ['--version']).status === 0;
if (!hasPython && !process.env.CI) console.warn('python3 is not on PATH, so the Python example is not run.');

test('the TypeScript application answers questions and gets its result', async () => {
  const { inbox, agent } = await startKit(async ({ ask }) => `${await ask('From?')} and ${await ask('To?')}`);
  const app = launch(`${ROOT}node_modules/.bin/jiti`, [`${ROOT}examples/handlers/app.ts`, agent.url], {
    env: inbox.env,
  });
  await app.prints(/Order 7 is done: Paris and Paris/);
  expect(await app.stop('SIGINT')).toBe(0);
});

test('the Express application runs a whole inbox', async () => {
  const [agent, port] = [await startAgent(), await freePort()];
  const env = { ...envFor(await freshOptions()), PORT: port };
  const app = launch(process.execPath, [`${ROOT}examples/express/app.js`, agent.url], { env });
  await app.prints(/Listening/);
  const http = request(`http://127.0.0.1:${port}`);
  const order = { orderId: 7, text: 'chunks' };
  const { body } = await http.post('/orders').send(order).expect(202);
  await http.post('/orders').send(order).expect(202, body);
  await http.post('/orders').send({ orderId: 8, text: 'fail' }).expect(202);
  await http.post('/orders').expect(400);
  await app.prints(/Order 7 is done: 100!/);
  await app.prints(/Order 8 failed: It broke/);
  await eventually(() =>
    http.get(`/orders/${body.taskId}`).expect(200, { state: 'completed', result: '100!' }),
  );
  await app.prints(/"source":"push","msg":"task.completed"/);
  expect(await app.stop('SIGINT')).toBe(0);
});

test.each(['hono', 'fastify'])('the %s application takes pushes and answers the challenge', async (name) => {
  const [agent, port] = [await startAgent(), await freePort()];
  const env = { ...envFor(await freshOptions()), PORT: port };
  const app = launch(process.execPath, [`${ROOT}examples/${name}/app.js`, agent.url, 'chunks'], { env });
  await app.prints(/Result: 100!/);
  await app.prints(/"source":"push","msg":"task.completed"/);
  const { url } = agent.calls.find(({ body }) => body?.method === 'SendMessage').body.params.configuration
    .taskPushNotificationConfig;
  await request(url).get('?validationToken=abc').expect(200, 'abc');
  await request(url).post('').send({}).expect(401);
  expect(await app.stop('SIGINT')).toBe(0);
});

test("an application's own SDK client gets its order id back with the result", async () => {
  const { inbox, agent } = await startKit(({ text }) => text);
  const app = launch(`${ROOT}node_modules/.bin/jiti`, [`${ROOT}examples/own-client/app.ts`, agent.url], {
    env: inbox.env,
  });
  expect((await app.prints(/Order .*/))[0]).toBe('Order 7 is done: Write a report');
});

const testWithPython = hasPython || process.env.CI ? test : test.skip;

testWithPython('the Python application sends a task, and verifies its callback', async () => {
  const [{ url, options }, agent] = [await startInbox(), await startAgent()];
  const app = launch('python3', [`${ROOT}examples/python/app.py`, agent.url, 'held'], {
    env: { ...envFor(options), INBOX_URL: url },
  });
  const [, callback] = await app.prints(/callbacks at (\S+)/);
  const forged = {
    'webhook-id': 'x',
    'webhook-timestamp': Math.floor(Date.now() / 1000),
    'webhook-signature': 'v1,AAAA',
  };
  await request(callback).post('/').set(forged).send({ type: 'task.completed' }).expect(401);
  agent.release();
  await app.prints(/Verified task.completed for order 7: 100!/);
  expect(await app.exited).toBe(0);
});
