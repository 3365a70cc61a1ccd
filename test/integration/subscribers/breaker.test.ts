// An endpoint that refuses some tasks is not down.
import { expect, test } from '@jest/globals';
import { record } from '../../support/http.js';
import { post, startInbox } from '../../support/inbox.js';
import { status } from '../../support/pushes.js';
import { eventually, inLanes, until } from '../../support/until.js';

/** The subscriber `app`, whose endpoint answers `refusal` to the tasks that begin with "bad". */
async function withPickyEndpoint(refusal, delayMs) {
  const service = await startInbox();
  const calls = [];
  const endpoint = await record(({ body }, response) => {
    const { taskId } = JSON.parse(body);
    calls.push(taskId);
    response.writeHead(taskId.startsWith('bad') ? refusal : 200);
  });
  await service.inbox.subscribers.set('app', { url: endpoint.url, retry: { delayMs } });
  return {
    ...service,
    callsTo: (prefix) => calls.filter((taskId) => taskId.startsWith(prefix)),
    pushTasks: (prefix, count) =>
      inLanes(count, (index) => post(service.webhook, status(prefix + index, 'working'))),
    queue: async () => (await service.inbox.subscribers.get('app')).queue,
  };
}

test('400 for 60 tasks opens no breaker', async () => {
  const { callsTo, pushTasks, logs } = await withPickyEndpoint(400, 1000);
  await pushTasks('bad', 60);
  await until(() => new Set(callsTo('bad')).size === 60);
  await pushTasks('good', 45);
  await eventually(() => expect(callsTo('good')).toHaveLength(45));
  expect(logs.filter(({ msg }) => msg.startsWith('The endpoint is down'))).toEqual([]);
});

test('after 500 for 200 tasks, the breaker says why it holds them, and new work closes it', async () => {
  const { inbox, callsTo, pushTasks, queue } = await withPickyEndpoint(500, 1);
  await pushTasks('bad', 200);
  await eventually(async () =>
    expect(await queue()).toMatchObject({ waitingFor: 'refusals', message: 'The callback answered 500' }),
  );
  await eventually(async () =>
    expect((await inbox.subscribers.backlog('app')).items.filter(({ nextTryAt }) => !nextTryAt)).toEqual([]),
  );
  await pushTasks('good', 45);
  await eventually(() => expect(callsTo('good')).toHaveLength(45));
});

test('good events do not reset the backoff of tasks that fail for their own sake', async () => {
  const { callsTo, pushTasks, queue } = await withPickyEndpoint(500, 3_600_000);
  await pushTasks('bad', 20);
  await until(() => callsTo('bad').length >= 5);
  for (let round = 1; round <= 10; round += 1) {
    await pushTasks(`good-${round}-`, 1);
    await until(async () => callsTo('good').length === round && !(await queue()));
  }
  await until(() => new Set(callsTo('bad')).size === 20);
  // Each may get one more try, when the breaker that its first failure helped to open has closed.
  expect(callsTo('bad').length).toBeLessThanOrEqual(40);
});
