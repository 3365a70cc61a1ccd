import { getState } from 'jest-circus';
import pTimeout from 'p-timeout';
import { addHooks } from '../hooks.js';
import { TEST_LIMIT_MS } from './limit.js';

function limitTime(block) {
  for (const each of [...block.children, ...block.hooks]) {
    const { fn } = each;
    if (each.type === 'describeBlock') limitTime(each);
    else
      each.fn = () => pTimeout(Promise.resolve().then(fn), { milliseconds: each.timeout ?? TEST_LIMIT_MS });
  }
}

/** Runs once a file has defined its tests. The runner itself has no time limit, and no set-up for each file. */
export function completeTestFile() {
  addHooks();
  limitTime(getState().rootDescribeBlock);
}
