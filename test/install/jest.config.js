import standard from '../support/runner/standard.config.js';

export default {
  ...standard,
  displayName: 'install',
  roots: ['<rootDir>/test/install'],
  testTimeout: 400_000,
  maxWorkers: 2,
};
