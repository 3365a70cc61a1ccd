import { expect, test } from '@jest/globals';
import { nextRequest } from '../../../src/requests/rules.js';
import fc from 'fast-check';

const attempt = (rpcId) => ({
  record: { agent: 'a', messageId: 'm', rpcId, status: 'pending' },
  rpcIds: [],
  dueAt: 1,
});

/** Each step is about the current attempt or an earlier one, as news from a slow sender is. */
const step = fc.record({
  stale: fc.boolean(),
  news: fc.oneof(
    fc.constant({ kind: 'begun' }),
    fc.constant({ kind: 'retried' }),
    fc.constant({ kind: 'told' }),
    fc.record({
      kind: fc.constant('answered'),
      answer: fc.constantFrom({ taskId: 't1' }, { taskId: 't2' }, { message: { parts: [] } }),
      isPushedMessage: fc.boolean(),
    }),
    fc.record({
      kind: fc.constant('unanswered'),
      status: fc.constantFrom('failed', 'unknown'),
      error: fc.constantFrom({ code: 'agent_error' }, { code: 'task_id_reused' }),
    }),
  ),
});

/** Calls `check` with each change that any run of news makes. */
function forEveryChange(check) {
  const property = fc.property(fc.array(step, { maxLength: 30, size: 'max' }), (steps) => {
    let stored;
    for (const [index, { stale, news: given }] of steps.entries()) {
      const rpcId = stale ? 'earlier' : stored?.record.rpcId;
      const news = {
        rpcId,
        nextRpcId: `r${index}`,
        attempt: attempt(`r${index}`),
        replaces: rpcId && { rpcId },
        ...given,
      };
      const before = structuredClone(stored);
      const next = nextRequest(stored, news, index);
      expect(stored).toEqual(before);
      if (next) check(stored, news, next);
      stored = next ?? stored;
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
}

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
    'pending → answered',
    'pending → failed',
    'pending → unknown',
    'undefined → pending',
    'unknown → answered',
  ]);
});

test('a message leaves again only if the agent began nothing', () => {
  const replaced = new Set();
  forEveryChange(
    (before, { kind }) =>
      kind === 'begun' && before && replaced.add(`${before.record.status} ${before.record.error.code}`),
  );
  expect([...replaced]).toEqual(['failed agent_error']);
});

test('the same news twice changes nothing, and a request keeps its first task', () => {
  forEveryChange((before, news, after) => {
    expect(nextRequest(after, news, 99)).toBeUndefined();
    expect(after.record.taskId).toBe(before?.record.taskId ?? after.record.taskId);
  });
});

test('a request stays due until it is answered or its failure has been told', () => {
  forEveryChange((_, { kind }, { dueAt }) =>
    expect(dueAt === undefined).toBe(kind === 'answered' || kind === 'told'),
  );
});
