import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { CRASHES_BEFORE_ALONE, hasCrashed, nextLane, waitingLane } from '../../../src/delivery/lane.js';

const small = fc.nat(4);
const processes = fc.constantFrom('a', 'b');
const lanes = fc.oneof(
  fc.record({ state: fc.constantFrom('waiting', 'suspect'), done: small, doubted: small }),
  fc.record({ state: fc.constant('leased'), done: small, holder: processes, last: small, doubted: small }),
);
const allNews = fc
  .tuple(
    processes,
    small,
    fc.nat(2),
    fc.oneof(
      fc.record({ kind: fc.constantFrom('alone', 'working', 'dead') }),
      fc.record({ kind: fc.constant('expired'), holder: processes }),
      fc.record({ kind: fc.constant('finished'), nextRun: small }),
      fc.record({ kind: fc.constant('failed'), delayMs: small, crashes: small }),
    ),
  )
  .map(([by, before, more, rest]) => ({ by, first: before + 1, position: before + 1 + more, ...rest }));

/** Checks each move that the rules allow, and that there were some. */
function expectOfEveryMove(check) {
  let moves = 0;
  const property = fc.property(lanes, allNews, (lane, news) => {
    const move = nextLane(Object.freeze(lane), news);
    if (move) moves += 1;
    if (move) check(lane, news, move);
  });
  fc.assert(property, { numRuns: 3000 });
  expect(moves).toBeGreaterThan(100);
}

describe('any move of a lane', () => {
  test('goes only forward, and only over events that the process has finished', () => {
    expectOfEveryMove((lane, { kind, first, position }, move) => {
      expect(move.lane.done).toBeGreaterThanOrEqual(lane.done);
      const finished = kind === 'finished' || kind === 'dead' ? position : position - 1;
      expect(move.lane.done).toBeLessThanOrEqual(Math.max(lane.done, finished));
      expect(lane.done).toBeGreaterThanOrEqual(first - 1);
    });
  });

  test('leaves a holder exactly if the lane stays leased', () => {
    expectOfEveryMove((_lane, _news, move) => {
      expect(move.lane.state === 'leased').toBe('isLeased' in move);
      expect(move.lane.holder !== undefined).toBe('isLeased' in move);
    });
  });

  test("takes another process's lane only when its lease has run out", () => {
    expectOfEveryMove((lane, news, move) => {
      const isTheirs = lane.state === 'leased' && lane.holder !== news.by;
      expect(!isTheirs || move.lane.holder === lane.holder || news.holder === lane.holder).toBe(true);
    });
  });

  test('counts a failure only from the holder', () => {
    expectOfEveryMove((lane, { kind, by }) => {
      expect(!['failed', 'dead', 'working'].includes(kind) || lane.holder === by).toBe(true);
    });
  });

  test('finishes nothing more when it is repeated, as it is after a lost answer', () => {
    expectOfEveryMove((_lane, news, move) => {
      expect((nextLane(move.lane, news) ?? move).lane.done).toBe(move.lane.done);
    });
  });
});

test('a closed lane takes no news', () => {
  fc.assert(
    fc.property(allNews, (news) => {
      expect(nextLane(undefined, news)).toBeUndefined();
    }),
  );
});

test('through any mix of failures, crashes and freezes, every event is delivered, and none before an earlier one', () => {
  const EVENTS = 8;
  const steps = fc.array(fc.tuple(processes, fc.constantFrom('claim', 'succeed', 'fail', 'renew', 'crash')), {
    maxLength: 80,
  });
  const property = fc.property(steps, (given) => {
    let lane = waitingLane(0);
    const runs = {};
    const delivered = new Set();
    const report = (by, news) => {
      const move = nextLane(lane, { by, ...runs[by], ...news });
      lane = move?.lane ?? lane;
      return move;
    };
    // A claim of a leased lane stands for a lease that has run out, whether or not its holder is still alive.
    const claim = (by) => {
      if (runs[by] || lane.done === EVENTS) return;
      runs[by] = { first: lane.done + 1, position: lane.done + 1 };
      if (lane.state !== 'leased')
        return void (lane = { ...lane, state: 'leased', holder: by, last: Math.min(lane.done + 3, EVENTS) });
      if (lane.holder !== by) report(by, { kind: 'expired', holder: lane.holder });
      report(by, { kind: 'failed', delayMs: 0, crashes: 0 });
      runs[by] = undefined;
    };
    const play = ([by, step]) => {
      if (step === 'claim') return claim(by);
      if (!runs[by]) return;
      if (step === 'renew') return void report(by, { kind: 'working' });
      if (step === 'fail') report(by, { kind: 'failed', delayMs: 1, crashes: 0 });
      if (step === 'succeed') {
        delivered.add(runs[by].position);
        if (lane.holder === by && runs[by].position < lane.last) return void (runs[by].position += 1);
        report(by, { kind: 'finished', nextRun: 0 });
      }
      runs[by] = undefined;
      expect(lane.done).toBeLessThanOrEqual(delivered.size);
    };
    given.forEach(play);
    for (let round = 0; round < 3 * EVENTS; round += 1)
      [
        ['a', 'claim'],
        ['a', 'succeed'],
      ].forEach(play);
    expect([lane.done, [...delivered]]).toEqual([
      EVENTS,
      Array.from({ length: EVENTS }, (_, index) => index + 1),
    ]);
  });
  fc.assert(property, { numRuns: 500 });
});

test('an event that keeps crashing processes is suspect, until it has run alone and succeeded', () => {
  const news = { by: 'b', first: 3, position: 3 };
  const crashed = { state: 'leased', done: 2, holder: 'a', last: 5 };
  expect([hasCrashed(crashed), hasCrashed({ ...crashed, last: 2 })]).toEqual([true, false]);
  const taken = nextLane(crashed, { ...news, kind: 'expired', holder: 'a' }).lane;
  const after = (crashes) => nextLane(taken, { ...news, kind: 'failed', delayMs: 0, crashes }).lane;
  expect(after(CRASHES_BEFORE_ALONE - 1)).toEqual({ state: 'waiting', done: 2, doubted: 5 });
  const suspect = after(CRASHES_BEFORE_ALONE);
  expect(nextLane(suspect, { ...news, kind: 'alone' })).toEqual({ lane: suspect, nextRun: 1 });
  expect(nextLane(taken, { ...news, kind: 'finished', nextRun: 9 }).lane).toEqual({
    state: 'waiting',
    done: 3,
    doubted: 5,
  });
});
