import { TEST_LIMIT_MS } from '../support/runner/limit.js';
import standard from '../support/runner/standard.config.js';

const names = process.env.FRAMEWORKS_SERVERS?.split(' ');
if (!names) throw new Error('Run these tests with "npm run test:frameworks", which installs their servers.');

export default {
  // A project for each server lets Jest run the one file of scenes on several servers at a time.
  projects: names.map((name) => ({
    ...standard,
    displayName: name,
    globals: { SERVER_NAME: name },
    // The installed servers lie outside this folder, so Jest does not crawl them.
    roots: ['<rootDir>/test/frameworks/tests'],
    testMatch: ['**/matrix.test.ts', `**/${name}.test.ts`],
    setupFilesAfterEnv: ['<rootDir>/test/frameworks/tests/setup.ts'],
  })),
  testTimeout: TEST_LIMIT_MS,
  maxWorkers: 4,
  // A worker keeps the modules of every file that it has run, and slows down under them.
  workerIdleMemoryLimit: '300MB',
  // Scenes spend their time waiting for a server, so all of a server's run at once.
  maxConcurrency: 100,
};
