import { expect, test } from '@jest/globals';
import { moveClock } from '../support/clock.js';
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
  await until(() => runtime.runner.isIdle);
  const { db } = runtime.store;
  const script = db.script.bind(db);
  let resume;
  db.script = async (name, ...args) => {
    const answer = await script(name, ...args);
    if (name === 'commit' && answer[0].length > 0) await new Promise((resolve) => (resume = resolve));
    return answer;
  };
  await post(webhook, status('t', 'working'));
  await until(() => resume);

  await (await connect(options)).subscribe('s', { '*': () => calls.push('other') });
  // From now on it claims nothing, as if it were frozen.
  const stopped = stalled.stop();
  await moveClock(options);
  await until(() => calls.length > 0);
  resume();
  await stopped;

  expect(calls).toEqual(['other']);
});
