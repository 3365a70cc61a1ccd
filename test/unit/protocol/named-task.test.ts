import { expect, test } from '@jest/globals';
import { taskNamedIn } from '../../../src/protocol/named-task.js';

test.each([
  ['{"statusUpdate":{"taskId":"t","status":7}}', 't'],
  ['{"artifact_update":{"task_id":"t"}}', 't'],
  ['{"task":{"id":"t","metadata":{"taskId":"other"}}}', 't'],
  ['{"kind":"status-update","taskId":"t","message":{}}', 't'],
  ['{"jsonrpc":"2.0","id":"rpc","result":{"id":12}}', '12'],
  ['{"jsonrpc":"2.0","id":"rpc","error":{}}', undefined],
  ['{"taskId":{}}', undefined],
  ['{"taskId":"t"', undefined],
  ['[]', undefined],
])('%s names the task %s', (body, taskId) => {
  expect(taskNamedIn(Buffer.from(body))).toBe(taskId);
});
