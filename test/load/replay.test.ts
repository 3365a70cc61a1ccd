import { expect, test } from '@jest/globals';
import { replayThroughKill } from '../support/replay-kill.js';

test('a replay of archived events goes on after a kill: each comes, in order for its task, with its old id', async () => {
  const result = await replayThroughKill(400);
  expect(result).toMatchObject({ replayed: 4000, wrongTasks: 0, deadLetters: 0 });
  expect(result.beforeKill).toBeLessThan(4000);
});
