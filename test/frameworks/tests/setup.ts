import { afterAll } from '@jest/globals';
import { cleanUp } from '../../support/cleanup.js';
import { stopSharedRedis } from '../../support/redis.js';

// A file's tests share their server and run at the same time, so nothing is stopped until all have ended.
afterAll(async () => {
  try {
    await cleanUp();
  } finally {
    await stopSharedRedis();
  }
});
