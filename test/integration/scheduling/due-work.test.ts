import { expect, test } from '@jest/globals';
import { dueCommands } from '../../../src/redis/stores/schedule/due-sets.js';
import { chore, DueWorker } from '../../../src/scheduling/due-work.js';
import { InboxError } from '../../../src/support/errors.js';
import { LEASE_MS, moveClock } from '../../support/clock.js';
import { startInbox } from '../../support/inbox.js';
import { eventually, until } from '../../support/until.js';

const HOUR = 3_600_000;

/** An inbox in which a test defines its own due work. Each `start` is a process of its own. */
async function setUp() {
  const service = await startInbox({ speed: 1, roles: ['api'] });
  const { db } = service.runtime.store;
  const key = `${db.registry.base}test`;
  return {
    ...service,
    db,
    add: (member, at) => db.write(db.registry, dueCommands(db, key, member, at)),
    dueAt: async (member) => Number((await db.use((redis) => redis.zscore(key, member))) ?? NaN),
    async start(run, describe = () => ({ sets: [{ slot: db.registry, key }], concurrency: 10, run })) {
      const other = await startInbox({ ...service.options, roles: ['api'] });
      const worker = new DueWorker(other.runtime, {
        name: 'test',
        failure: 'It failed',
        ...describe(other.runtime),
      });
      other.runtime.running.add(worker);
      return other;
    },
  };
}

test('each member runs once over all workers, and one that is days away runs when the clock gets there', async () => {
  const { add, start, options, db, dueAt } = await setUp();
  const ran = [];
  const run = async (member) => (ran.push(member), Infinity);
  await Promise.all([start(run), start(run)]);
  await add('later', db.now() + 72 * HOUR);
  const members = Array.from({ length: 50 }, (_, index) => String(index));
  await Promise.all(members.map((member) => add(member, 0)));
  await eventually(() => expect(ran.toSorted()).toEqual(members.toSorted()));

  await moveClock(options, 72 * HOUR);
  await until(async () => Number.isNaN(await dueAt('later')));
  expect(ran.slice(50)).toEqual(['later']);
});

test('a lease is renewed while the work runs, and a wake-up meanwhile is not lost', async () => {
  const { add, start, options, db, dueAt } = await setUp();
  const signals = [];
  const ends = [];
  await start((_member, { signal }) => (signals.push(signal), new Promise((resolve) => ends.push(resolve))));
  await add('m', 0);
  await until(() => ends.length === 1);
  const leased = await dueAt('m');
  await moveClock(options, LEASE_MS / 2);
  await until(async () => (await dueAt('m')) > leased);
  expect(signals[0].aborted).toBe(false);

  await add('m', 0);
  await until(() => signals[0].aborted);
  expect(ends).toHaveLength(1);
  ends[0](Infinity);
  await until(() => ends.length === 2);
  const again = db.now() + HOUR;
  ends[1](again);
  await until(async () => (await dueAt('m')) === again);
});

test('a member that fails holds up no other, is tried again, and shows by name in the overview and the metrics', async () => {
  const { add, start, options, inbox } = await setUp();
  const ran = [];
  const worker = await start(async (member) => {
    if (ran.push(member) === 1) throw new Error('A bug');
    return Infinity;
  });
  const health = async () =>
    (await inbox.overview()).processes.flatMap(({ loops }) => loops).find(({ name }) => name === 'test');
  await add('bad', 0);
  await until(() => ran.length === 1);
  await add('good', 0);
  await until(() => ran.length === 2);
  await moveClock(options);
  await eventually(() => expect(ran).toEqual(['bad', 'good', 'bad']));

  await eventually(async () =>
    expect(await health()).toEqual({ name: 'test', error: 'A bug', failingSince: expect.any(String) }),
  );
  expect(await worker.inbox.metrics()).toMatch(
    /loop_failures_total\{loop="test"\} 1\n.*loop_failing\{loop="test"\} 1/s,
  );
  expect(worker.logs).toContainEqual(expect.objectContaining({ msg: 'It failed', loop: 'test' }));
  await moveClock(options, 60_000);
  await eventually(async () => expect(await health()).toEqual({ name: 'test' }));
  expect(await worker.inbox.metrics()).toContain('loop_failing{loop="test"} 0');
});

test('a fault that every member would meet pauses the work, for longer each time', async () => {
  const { add, start, db } = await setUp();
  for (let index = 0; index < 100; index += 1) await add(String(index), 0);
  const times = [];
  await start(async () => {
    times.push(db.now());
    throw new InboxError('archive_unavailable', 'It is down');
  });
  await until(() => times.length >= 40);
  expect(times[30] - times[0]).toBeGreaterThanOrEqual(100 + 200 + 400 - 10);
});

test('a chore is done by one worker in each period', async () => {
  const { start, options, db } = await setUp();
  let count = 0;
  const describe = (runtime) =>
    chore(runtime, { name: 'count', failure: '', everyMs: HOUR }, async () => (count += 1));
  const lastAt = async () =>
    Number(await db.use((redis) => redis.zscore(db.registry.chore('count'), 'count')));
  await Promise.all([start(undefined, describe), start(undefined, describe)]);
  await until(async () => Math.abs(db.now() - (await lastAt())) < HOUR / 2);
  expect(count).toBe(1);
  await moveClock(options, HOUR);
  await until(async () => count > 1 && Math.abs(db.now() - (await lastAt())) < HOUR / 2);
  expect(count).toBe(2);
});
