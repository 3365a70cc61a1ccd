// Results past the limit on a push, and past the limit on an answer.
import { randomBytes } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { resultOf } from '../../../src/index.js';
import { envFor, post, startInbox, withAgent } from '../../support/inbox.js';
import { cli } from '../../support/processes.js';
import { artifact, status } from '../../support/pushes.js';
import { standIn, task03 } from '../../support/stand-in.js';
import { until } from '../../support/until.js';

/** An agent whose task ends with some text and a file of this size. `finish` pushes the file, and then the end. */
async function withFileOf(size) {
  const raw = randomBytes(size).toString('base64');
  const file = { artifactId: 'file', parts: [{ kind: 'file', file: { bytes: raw, name: 'r.bin' } }] };
  let current = task03('t', 'working', { texts: ['See the file'] });
  const agent = await standIn({ push: true, send: () => current, get: () => current });
  async function finish() {
    const webhook = agent.callsOf('send')[0].params.configuration.pushNotificationConfig;
    const update = { kind: 'artifact-update', taskId: 't', contextId: 'ctx', artifact: file };
    // The inbox may close the connection of a push that it refuses before all of it is written.
    await post(webhook, update).catch(() => undefined);
    current = { ...current, status: { state: 'completed' }, artifacts: [...current.artifacts, file] };
    await post(webhook, status('t', 'completed'));
  }
  return { agent, raw, finish };
}

test('an 8 MB file, whose push is too large, reaches the handler', async () => {
  const { agent, raw, finish } = await withFileOf(8_000_000);
  const { inbox } = await withAgent(agent);
  const results = [];
  await inbox.subscribe('app', { 'task.completed': ({ task }) => void results.push(resultOf(task)) });
  await inbox.send('live', 'Go');
  await finish();
  const { files } = await until(() => results[0]);
  expect(files.map((file) => [file.filename, file.raw === raw])).toEqual([['r.bin', true]]);
});

test('past the limit, every reader is stopped, and the handler gets the file once the limit is raised', async () => {
  const { agent, raw, finish } = await withFileOf(100_000);
  const { inbox, api, options } = await withAgent(
    agent,
    {},
    { maxBodyBytes: 50_000, roles: ['ingest', 'api'] },
  );
  const worker = await startInbox({
    ...options,
    roles: ['worker'],
    env: { INBOX_MAX_RESULT_BYTES: '50000' },
  });
  const [results, codes] = [[], []];
  await inbox.subscribe('app', {
    'task.completed'({ task }) {
      try {
        results.push(resultOf(task));
      } catch (error) {
        codes.push(error.code);
        throw error;
      }
    },
  });
  const sent = await inbox.send('live', 'Go');
  await finish();
  expect(await until(() => codes[0] ?? results[0])).toBe('result_incomplete');
  expect((await inbox.tasks.get(sent)).missing.message).toContain('INBOX_MAX_RESULT_BYTES');

  const path = '/v1/agents/live/tasks/t/result';
  await api('get', path).expect(409, /result_incomplete/);
  await api('get', `${path}?partial=true`).expect(200, { text: 'See the file', data: [], files: [] });
  const print = (...flags) => cli(['tasks', 'result', 'live', 't', ...flags], { env: envFor(options) });
  expect(await print()).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('lacks content'),
  });
  expect(await print('--partial')).toMatchObject({ code: 0, stdout: 'See the file\n' });

  await worker.stop();
  await startInbox({ ...options, roles: ['worker'] });
  expect((await until(() => results[0])).files.map((file) => file.raw === raw)).toEqual([true]);
  expect(await inbox.tasks.get(sent)).not.toHaveProperty('missing');
});

test.each([
  ['before', []],
  ['after', [status('t', 'working')]],
])(
  'with no url to fetch from, a push that is refused %s the first marks the result',
  async (_when, earlier) => {
    const { inbox, push, task } = await startInbox({ maxBodyBytes: 10_000 });
    const webhook = await inbox.webhooks.create('a');
    for (const body of earlier) await push(body, webhook);
    expect((await post(webhook, artifact('t', 'x'.repeat(20_000)))).status).toBe(413);
    await push(status('t', 'completed'), webhook);
    const record = await task('t');
    expect(() => resultOf(record)).toThrow(/INBOX_MAX_BODY_BYTES/);
    expect(resultOf(record, { partial: true }).text).toBe('');
  },
);
