import { fileURLToPath } from 'node:url';
import main from '../../jest.config.js';

const withRedis = main.projects.find(({ displayName }) => displayName === 'redis');
const names = process.env.FRAMEWORKS_SERVERS?.split(' ');
if (!names) throw new Error('Run these tests with "npm run test:frameworks", which installs their servers.');

export default {
  // A project for each server lets Jest run the one file of scenes on several servers at a time.
  projects: names.map((name) => ({
    ...withRedis,
    displayName: name,
    globals: { SERVER_NAME: name },
    rootDir: fileURLToPath(new URL('../..', import.meta.url)),
    // The installed servers lie outside this folder, so Jest does not crawl them.
    roots: ['<rootDir>/test/frameworks/tests'],
    testMatch: ['**/matrix.test.ts', `**/${name}.test.ts`],
    setupFilesAfterEnv: ['<rootDir>/test/frameworks/tests/setup.ts'],
  })),
  testTimeout: main.testTimeout,
  maxWorkers: main.maxWorkers,
  workerIdleMemoryLimit: main.workerIdleMemoryLimit,
  // Scenes spend their time waiting for a server, so all of a server's run at once.
  maxConcurrency: 100,
};
