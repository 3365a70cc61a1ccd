import { expect, test } from '@jest/globals';
import { moveClock } from '../support/clock.js';
import { connect, startInbox } from '../support/inbox.js';
import { status } from '../support/pushes.js';
import { until } from '../support/until.js';

test('a subscriber that stalls past its lease does not hand over an event that another has gone beyond', async () => {
  const { inbox, runtime, options, push } = await startInbox({ speed: 1 });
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
