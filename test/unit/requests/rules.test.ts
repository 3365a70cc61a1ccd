import { expect, test } from '@jest/globals';
import { nextRequest } from '../../../src/requests/rules.js';
import fc from 'fast-check';

const attempt = (rpcId, queue) => ({
  record: { agent: 'a', messageId: 'm', rpcId, status: queue ? 'queued' : 'pending' },
  rpcIds: [],
  ...(queue ? { queued: {} } : { dueAt: 1 }),
});

/** Each step is about the current attempt or an earlier one, as news from a slow sender is. */
const step = fc.record({
  stale: fc.boolean(),
  news: fc.oneof(
    fc.record({ kind: fc.constant('begun'), queue: fc.boolean(), force: fc.boolean() }),
    fc.constantFrom({ kind: 'taken', dueAt: 2 }, { kind: 'abandoned' }, { kind: 'recorded' }),
    fc.constant({ kind: 'given-up', error: { code: 'agent_error' } }),
    fc.constant({ kind: 'retried' }),
    fc.constantFrom({ kind: 'told' }, { kind: 'told' }, { kind: 'cancel' }),
    fc.record({
      kind: fc.constant('answered'),
      answer: fc.constantFrom({ taskId: 't1' }, { taskId: 't2' }, { message: { parts: [] } }),
      isPushedMessage: fc.boolean(),
    }),
    fc.record({
      kind: fc.constant('unanswered'),
      status: fc.constantFrom('failed', 'unknown'),
      mayPass: fc.boolean(),
      error: fc.constantFrom({ code: 'agent_error' }, { code: 'task_id_reused' }),
    }),
  ),
});

/** Every change that many runs of news make, as [before, news, after]. */
const changes = fc
  .sample(fc.array(step, { maxLength: 40, size: 'max' }), { seed: 1, numRuns: 1000 })
  .flatMap((steps) => {
    let stored;
    return steps.flatMap(({ stale, news: given }, index) => {
      const rpcId = stale ? 'earlier' : stored?.record.rpcId;
      const news = {
        rpcId,
        nextRpcId: `r${index}`,
        attempt: attempt(`r${index}`, given.queue),
        replaces: rpcId && { rpcId },
        ...given,
      };
      // Frozen, so that a change in place throws.
      const before = stored && Object.freeze({ ...stored, record: Object.freeze(stored.record) });
      const after = nextRequest(before, news, index);
      stored = after ?? stored;
      return after ? [[before, news, after]] : [];
    });
  });

const forEveryChange = (check) => changes.forEach((change) => check(...change));

test('a request moves only along the documented ways', () => {
  const moves = new Set();
  forEveryChange(
    (before, _, after) =>
      before?.record.status !== after.record.status &&
      moves.add(`${before?.record.status} → ${after.record.status}`),
  );
  expect([...moves].sort()).toEqual([
    // A push can prove that an agent began what it then refused.
    'failed → answered',
    'failed → pending',
    'failed → queued',
    'pending → answered',
    'pending → failed',
    'pending → queued',
    'pending → unknown',
    'queued → answered',
    'queued → failed',
    'queued → pending',
    'undefined → pending',
    'undefined → queued',
    'unknown → answered',
    // Only with force, as the next test shows.
    'unknown → pending',
    'unknown → queued',
  ]);
});

test('without force, a message leaves again only if the agent began nothing', () => {
  const replaced = new Set();
  forEveryChange((before, { kind, force, status, mayPass }, after) => {
    if (kind === 'begun' && before && !force)
      replaced.add(`${before.record.status} ${before.record.error.code}`);
    if (kind === 'unanswered' && after.record.status === 'queued')
      replaced.add(`${status}, may pass: ${mayPass}`);
  });
  expect([...replaced].sort()).toEqual(['failed agent_error', 'failed, may pass: true']);
});

test('the same news twice changes nothing, and a request keeps its first task', () => {
  forEveryChange((before, news, after) => {
    expect(nextRequest(after, news, 99)).toBeUndefined();
    expect(after.record.taskId).toBe(before?.record.taskId ?? after.record.taskId);
  });
});

test('a request that has left stays due until its task is recorded or its failure has been told', () => {
  forEveryChange((before, { kind }, { dueAt, unrecorded, record: { status } }) =>
    expect(dueAt === undefined).toBe(
      status === 'queued' ||
        kind === 'told' ||
        (kind === 'cancel' && status === 'unknown' && before.dueAt === undefined) ||
        (status === 'answered' && !unrecorded),
    ),
  );
});

test('once a request is canceled, nothing but force lets it leave or try again', () => {
  const canceled = changes.filter(([before, { force }]) => before?.record.cancelRequestedAt && !force);
  expect(canceled.length).toBeGreaterThan(100);
  for (const [before, , { record }] of canceled)
    expect([record.rpcId, record.status === 'queued']).toEqual([before.record.rpcId, false]);
});
