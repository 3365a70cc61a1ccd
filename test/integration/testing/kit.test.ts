import { existsSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { describe, expect, test } from '@jest/globals';
import { resultOf, textOf } from '../../../src/index.js';
import { fakeAgent, testInbox } from '../../../src/testing.js';
import { defer, tempFolder } from '../../support/cleanup.js';
import { bookFlight, startKit } from '../../support/kit.js';
import { sharedRedisUrl } from '../../support/redis.js';
import { fromAsync, until } from '../../support/until.js';

const [HOUR, DAY] = [3_600_000, 86_400_000];
const pushesOf = async (inbox) => (await inbox.agents.get('travel')).stats.pushes;

describe('fakeAgent', () => {
  test('asks, streams, returns a file, and is refined', async () => {
    const { inbox, agent } = await startKit(async (task) => {
      if (task.references[0]) return `${task.references[0].text}!`;
      await task.working('Looking');
      const cities = [await task.ask('From?'), await task.ask('To?')];
      await task.stream(['Flight ', cities.join(' to ')], { name: 'itinerary' });
      await task.file(Buffer.from([0, 255]), { filename: 'ticket.bin' });
      return [{ data: { seat: 14 } }];
    });
    const sent = await inbox.send('travel', 'Book');
    for (const city of ['Oslo', 'Rome']) await inbox.reply(await inbox.next('task.input-required'), city);
    const { task } = await inbox.next('task.completed');

    expect(resultOf(task)).toMatchObject({
      text: 'Flight Oslo to Rome',
      data: [{ seat: 14 }],
      files: [{ filename: 'ticket.bin' }],
    });
    expect([...(await buffer(await inbox.tasks.file(task, 0)))]).toEqual([0, 255]);
    const events = await fromAsync(inbox.tasks.stream(sent));
    expect(events.map(({ status }) => textOf(status?.message)).filter(Boolean)).toEqual([
      'Looking',
      'From?',
      'To?',
    ]);
    expect((await inbox.outcome(await inbox.refine(task, 'Louder'))).text).toBe('Flight Oslo to Rome!');
    expect(agent.messages.map(({ text }) => text)).toEqual(['Book', 'Oslo', 'Rome', 'Louder']);
  });

  test('fails when its script throws, and ends the script of a task that is canceled', async () => {
    const ended = [];
    const { inbox } = await startKit(async (task) => {
      if (task.text === 'fail') throw new Error('Sold out');
      await (task.text === 'ask' ? task.ask('Sure?') : task.stall()).finally(() => ended.push(task.text));
    });
    expect(await inbox.ask('travel', 'fail')).toMatchObject({ state: 'failed', reason: 'Sold out' });
    await inbox.cancel(await inbox.ask('travel', 'ask'));
    const stalled = await inbox.send('travel', 'stall');
    await until(async () => (await inbox.tasks.get(stalled)).state === 'working');
    await inbox.cancel(stalled);
    for (const _ of [1, 2]) await inbox.next('task.canceled');
    expect(ended).toEqual(['ask', 'stall']);
  });

  test('doubles its pushes', async () => {
    const { inbox } = await startKit((task) => task.stream(['a', 'b']), { pushes: 'double' });
    expect((await inbox.ask('travel', 'Go')).text).toBe('ab');
    await until(async () => (await pushesOf(inbox)).duplicate >= 4);
  });

  test.each([
    [{ pushes: 'drop' }, 'inline'],
    [{ pushes: 'none' }, 'polling'],
    [{ pushes: 'none', streaming: true }, 'streaming'],
  ])('with %j, no push comes and the task still ends', async (options, mode) => {
    const { inbox } = await startKit(bookFlight, options);
    await inbox.send('travel', 'Book');
    await inbox.advance(HOUR);
    const question = await inbox.next('task.input-required');
    expect(question.task.push.mode).toBe(mode);
    await inbox.reply(question, 'Rome');
    await inbox.advance(HOUR);
    expect(resultOf((await inbox.next('task.completed')).task).text).toBe('Flight to Rome');
    expect(Object.values(await pushesOf(inbox)).filter(Boolean)).toEqual([]);
  });

  test('names what is wrong with its arguments', async () => {
    await expect(fakeAgent('Done')).rejects.toThrow('script: must be a function');
    await expect(fakeAgent(() => 'Done', { pushes: 'twice' })).rejects.toThrow('pushes:');
  });
});

describe('testInbox', () => {
  test('a deadline fires when the clock reaches it, and not before', async () => {
    const { inbox } = await startKit((task) => task.stall());
    const overdue = [];
    await inbox.subscribe('app', { 'task.overdue': ({ data }) => overdue.push(data) });
    await inbox.send('travel', 'Book', { deadlineMs: 3 * DAY, data: 7 });
    await inbox.advance(3 * DAY - HOUR);
    expect(overdue).toEqual([]);
    await inbox.advance(HOUR);
    expect(overdue).toEqual([7]);
  });

  test('each move of the clock runs the retry that is due, and waits for a handler that is running', async () => {
    const { inbox } = await startKit(() => 'Done');
    const attempts = [];
    let release;
    const released = new Promise((resolve) => (release = resolve));
    const fail = async (_, { attempt }) => {
      attempts.push(attempt);
      await released;
      throw new Error('Down');
    };
    await inbox.subscribe('app', { 'task.completed': fail }, { retry: { attempts: 3, delayMs: 300_000 } });
    await inbox.send('travel', 'Book');
    await until(() => attempts.length === 1);
    const moved = inbox.advance(HOUR);
    await inbox.overview();
    release();
    await moved;
    expect(attempts).toEqual([1, 2]);
    await inbox.advance(HOUR);
    const [letter] = (await inbox.deadLetters.list()).items;
    expect(letter.attempts.map(({ error }) => error)).toEqual(['Down', 'Down', 'Down']);
  });

  test('two on one Redis share neither data nor clock, and a Redis that is away is an error', async () => {
    const redis = await sharedRedisUrl();
    const [one, other] = await Promise.all([1, 2].map(() => startKit((task) => task.stall(), {}, { redis })));
    for (const { inbox } of [one, other]) await inbox.send('travel', 'Book', { deadlineMs: HOUR });
    await one.inbox.advance(DAY);
    const overdueIn = async ({ inbox }) =>
      (await inbox.tasks.list()).items.map((task) => 'overdueAt' in task);
    expect([await overdueIn(one), await overdueIn(other)]).toEqual([[true], [false]]);

    const away = testInbox({ redis: `unix://${tempFolder()}/none.sock`, logLevel: 'silent' });
    await expect(away).rejects.toMatchObject({ code: 'redis_unavailable' });
  });

  test('it ignores the environment, explains a wait that fails, and leaves nothing behind', async () => {
    process.env.INBOX_RETENTION_DAYS = 'wrong';
    defer(() => delete process.env.INBOX_RETENTION_DAYS);
    const { inbox } = await startKit(() => 'Done');
    await inbox.send('travel', 'Book');
    await inbox.next('task.completed');
    await expect(inbox.next('task.completed', { timeoutMs: 1 })).rejects.toThrow(
      /No task.completed came.*task.submitted/,
    );
    await expect(inbox.next('task.done')).rejects.toThrow('pattern:');
    await expect(inbox.advance(-1)).rejects.toThrow('ms:');
    await expect(testInbox({ speed: 2 })).rejects.toThrow('"speed" is not an option');

    const folder = new URL('.', inbox.env.INBOX_ARCHIVE_URL);
    expect(existsSync(folder)).toBe(true);
    await inbox.close();
    expect(existsSync(folder)).toBe(false);
  });
});
