// How a property is run, and what must hold of every parser's outcome.
import { runInNewContext } from 'node:vm';
import { expect } from '@jest/globals';
import fc from 'fast-check';
import { partsIn } from '../../src/protocol/files.js';
import { shapeReply } from '../../src/protocol/vendors/questions.js';
import { InboxError } from '../../src/support/errors.js';
import { newArrival } from '../../src/tasks/arrival.js';
import { taskSchema } from '../../src/tasks/records.js';
import { questionOf, resultOf } from '../../src/tasks/result.js';
import { Model } from '../support/model.js';

function setting(name) {
  const value = Number(process.env[name] ?? 1);
  if (!Number.isSafeInteger(value) || value < 1) throw new Error(`${name} must be a whole number from 1`);
  return value;
}

/** FUZZ_SEED chooses other inputs, and FUZZ_RUNS multiplies their number. */
const [SEED, RUNS] = [setting('FUZZ_SEED'), setting('FUZZ_RUNS')];

/** A test's time limit. It only turns a hang into an error. */
export const LIMIT_MS = 180_000 * RUNS;

export const check = (runs, property, options = {}) =>
  fc.assert(property, { seed: SEED, numRuns: runs * RUNS, includeErrorInReport: true, ...options });

/** No timer can interrupt a regular expression that backtracks, but a script's time limit can. */
export const unlessItHangs = (work) => runInNewContext('work()', { work }, { timeout: 30_000 });

/** Throws any error but one of ours that has one of these codes and a short message. */
export function expectRefusal(error, codes) {
  if (!(error instanceof InboxError) || !codes.includes(error.code)) throw error;
  expect(error.message).toMatch(/^.{10,2000}$/s);
  expect(error.message).not.toMatch(/Cannot (read|convert)|is not a function|call stack/);
}

/** What `work` returns, or undefined if it refuses its input with one of these codes. */
export function unlessRefused(codes, work) {
  try {
    return work();
  } catch (error) {
    return expectRefusal(error, codes);
  }
}

/** Applies updates to a task, and reads the record as handlers and callbacks do. */
export function expectToFold(updates, source = 'push') {
  const model = new Model();
  for (const update of updates) {
    for (const { raw } of partsIn(update))
      if (raw !== undefined) expect(raw).toBe(Buffer.from(raw, 'base64').toString('base64'));
    model.apply(JSON.parse(JSON.stringify(newArrival('a', source, update))));
    if (!model.head?.task) continue;
    const { task } = model;
    expect(taskSchema.safeParse(task).error).toBeUndefined();
    expect([typeof resultOf(task).text, typeof questionOf(task)]).toEqual(['string', 'string']);
    unlessRefused(['unclear_answer'], () => shapeReply(task.status.message, [{ text: 'yes' }]));
  }
}

/** The errors in a log that tell of an endpoint's or an agent's fault. */
const NOT_OURS = /became a dead letter|search an agent's tasks/;

/** The entries of an inbox's log that tell of a fault of its own. */
export const faultsIn = (logs) => logs.filter(({ level, msg }) => level === 'error' && !NOT_OURS.test(msg));
