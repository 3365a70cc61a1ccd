import { expect, test } from '@jest/globals';
import { LEASE_MS, moveClock } from '../support/clock.js';
import { connect, post, startInbox } from '../support/inbox.js';
import { status } from '../support/pushes.js';
import { until } from '../support/until.js';

test('a subscriber that stalls past its lease does not hand over an event that another has gone beyond', async () => {
  const { options, push } = await startInbox({ speed: 1 });
  const { inbox, runtime } = await startInbox({ ...options, roles: [] });
  const seqs = [];
  const handlers = { '*': ({ seq }) => seqs.push(seq) };
  const { deliveries } = runtime.store;
  const claim = deliveries.claim.bind(deliveries);
  let resume;
  // Holds back Redis's answer, as a frozen process finds it in its socket later.
  deliveries.claim = async (...args) => {
    const answer = await claim(...args);
    if (answer.claims.length > 0) await new Promise((resolve) => (resume = resolve));
    return answer;
  };
  const stalled = await inbox.subscribe('s', handlers);
  await push(status('t', 'working'));
  await until(() => resume);

  await (await connect(options)).subscribe('s', handlers);
  await push(status('t', 'completed'));
  await moveClock(options);
  await until(() => seqs.length === 2);
  resume();
  await stalled.stop();

  expect(seqs).toEqual([1, 2]);
});

test('a worker that stalls past the lease that its commit took leaves the event to whoever has it now', async () => {
  const { inbox, runtime, options, webhook } = await startInbox({ speed: 1 });
  const calls = [];
  const stalled = await inbox.subscribe('s', { '*': () => calls.push('stalled') });
  const { db } = runtime.store;
  const script = db.script.bind(db);
  let resume;
  db.script = async (name, ...args) => {
    const answer = await script(name, ...args);
    if (name === 'commit' && answer[0].length > 0) await new Promise((resolve) => (resume = resolve));
    return answer;
  };
  // A commit hands nothing over while a claim is due, so the first task may reach the handler by a claim.
  const isHandled = async () => calls.length > 0 && (await inbox.subscribers.get('s')).backlog === 0;
  for (let task = 0; !resume; task += 1) {
    calls.length = 0;
    await post(webhook, status(`t${task}`, 'working'));
    await until(() => resume || isHandled());
  }

  await (await connect(options)).subscribe('s', { '*': () => calls.push('other') });
  // From now on it claims nothing, as if it were frozen.
  const stopped = stalled.stop();
  await moveClock(options);
  await until(() => calls.length > 0);
  resume();
  await stopped;

  expect(calls).toEqual(['other']);
});

test("a claim whose answer is lost does not hold a dead process's lane for another whole lease", async () => {
  const { inbox, options, push, runtime } = await startInbox({ speed: 1, partitions: 1 });
  const { db, deliveries } = runtime.store;
  await (await inbox.subscribe('s', { '*': () => undefined })).stop();
  await push(status('t', 'working'));
  const claimAs = (token) => deliveries.claim(db.partitions[0], { name: 's', events: ['*'], token }, 1);
  expect((await claimAs('dead')).claims).toMatchObject([{ isLeased: true }]);
  await moveClock(options);

  const lost = await until(async () => {
    const answer = await claimAs('unlucky');
    return answer.claims.length > 0 && answer;
  });
  expect(lost.claims).toMatchObject([{ isLeased: false, delivery: { lane: { holder: 'dead' } } }]);
  expect(lost.dueAt - db.now()).toBeLessThan(LEASE_MS / 2);
  const seqs = [];
  await inbox.subscribe('s', { '*': ({ seq }) => seqs.push(seq) });
  await until(() => seqs.length > 0);
  expect(seqs).toEqual([1]);
});
