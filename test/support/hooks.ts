import { afterAll, afterEach } from '@jest/globals';
import { cleanUp } from './cleanup.js';
import { stopSharedRedis } from './redis.js';

// The agent SDKs announce each push that they send or fail to, and each call that they refuse.
for (const level of ['info', 'error']) {
  const original = console[level];
  console[level] = (...args) =>
    /push notification|Task ID not found for event message|VersionNotSupported|terminal state/i.test(
      args.join(),
    ) || original(...args);
}

export function addHooks() {
  afterEach(cleanUp);
  afterAll(stopSharedRedis);
}
