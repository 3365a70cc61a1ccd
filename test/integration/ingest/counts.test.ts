import { expect, test } from '@jest/globals';
import { post, startInbox, withAgent } from '../../support/inbox.js';
import { artifact, status, textsOf } from '../../support/pushes.js';
import { standIn, task03 } from '../../support/stand-in.js';
import { eventually } from '../../support/until.js';

const many = (length, make) => Array.from({ length }, (_, index) => make(index));
const artifacts = (count) => many(count, (index) => ({ artifactId: `${index}`, parts: [{ text: 'x' }] }));
const parts = (count) => many(count, () => ({ text: 'x' }));
const task = (fields) => ({ task: { id: 't', contextId: 'ctx', status: { state: 'working' }, ...fields } });

test.each([
  ['10000 artifacts', () => task({ artifacts: artifacts(200_000) })],
  ['10000 artifacts', () => task({ artifacts: many(10_001, (index) => ({ index, append: true })) })],
  ['250000 parts', () => task({ artifacts: many(2, (index) => ({ index, parts: parts(125_001) })) })],
  ['250000 parts', () => task({ history: many(250_001, () => ({})) })],
  ['250000 parts', () => task({ status: { state: 'working', message: { parts: parts(250_001) } } })],
  ['250000 parts', () => ({ artifact_update: { task_id: 't', artifact: { parts: parts(250_001) } } })],
  ['250000 parts', () => ({ result: { kind: 'message', taskId: 't', parts: parts(250_001) } })],
])('a push with over %s is refused, and its task shows the gap (%#)', async (limit, body) => {
  const service = await startInbox();
  const webhook = await service.inbox.webhooks.create('a', { scope: 'task' });
  await service.push(status('t', 'working'), webhook);
  expect(await post(webhook, body())).toMatchObject({
    status: 413,
    body: { code: 'too_large', detail: expect.stringContaining(limit) },
  });
  await service.push(status('t', 'completed'), webhook);
  expect((await service.task('t')).missing).toMatchObject({
    code: 'too_large',
    message: expect.stringContaining(limit),
  });
});

test('chunks that A2A 0.1 lists one by one count as parts of one artifact', async () => {
  const service = await startInbox();
  await service.push(task({ artifacts: many(10_001, () => ({ index: 0, append: true, parts: parts(1) })) }));
  expect(textsOf(await service.task('t'))).toEqual({ 0: 'x'.repeat(10_001) });
});

test('a task takes 10,000 artifacts, shows a gap for any more, and still takes news of those it has', async () => {
  const service = await startInbox();
  await service.push(task({ artifacts: artifacts(10_000) }));
  expect((await service.task('t')).missing).toBeUndefined();
  expect(await service.push(artifact('t', 'one more'))).toMatchObject({ verdict: 'stale' });
  await service.push(task({ artifacts: [{ artifactId: 'another', parts: parts(1) }] }));
  expect(await service.push(artifact('t', 'changed', { artifactId: '7' }))).toMatchObject({
    verdict: 'applied',
  });
  const record = await service.task('t');
  expect([record.artifacts.length, record.missing?.code]).toEqual([10_000, 'too_large']);
});

test("an agent's answer with too many artifacts ends its task with the gap", async () => {
  const agent = await standIn({
    send: () => task03('t', 'completed'),
    get: () => task03('t', 'completed', { artifacts: artifacts(10_001) }),
  });
  const service = await withAgent(agent);
  await service.inbox.send('live', 'Go');
  await eventually(async () =>
    expect((await service.task('t', 'live')).missing).toMatchObject({
      code: 'response_too_large',
      message: expect.stringContaining('10000 artifacts'),
    }),
  );
  await expect(service.inbox.tasks.result({ agent: 'live', taskId: 't' })).rejects.toMatchObject({
    code: 'result_incomplete',
  });
});
