import { cleanUp } from '../../test/support/cleanup.js';
import { stopSharedRedis } from '../../test/support/redis.js';
import { replayThroughKill } from '../../test/support/replay-kill.js';
import { show } from '../figures.js';

export async function replay() {
  show('A replay of archived events, through a kill of its worker', {
    '100,000 events': await replayThroughKill(10_000, 900_000),
  });
  await cleanUp();
  await stopSharedRedis();
}
