import standard from '../support/runner/standard.config.js';

export default {
  ...standard,
  displayName: 'examples',
  roots: ['<rootDir>/test/examples/tests'],
  testTimeout: 300_000,
  maxWorkers: 2,
};
