import { register } from 'node:module';

// From here on each import is a round trip to the hooks' thread, and has its source map read. These are the largest.
await Promise.all(
  ['zod', 'ioredis', 'bullmq', 'express', 'undici', 'jose', 'prom-client', 'supertest', '@a2a-js/sdk'].map(
    (name) => import(name),
  ),
);

register('./hooks.js', import.meta.url);
process.setSourceMapsEnabled(true);
// The other suites do more in one wait, and keep the longer default.
process.env.TEST_WAIT_LIMIT_MS ??= '30000';
// A test that failed half way may have left sockets open.
process.on('disconnect', () => process.exit());
