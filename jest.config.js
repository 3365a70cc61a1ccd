// The light runner loads each module once for each worker. Jest's standard one loads it again for each of 100 files.
export default {
  runner: '<rootDir>/test/support/runner/runner.js',
  roots: ['<rootDir>/test/unit', '<rootDir>/test/integration', '<rootDir>/test/system'],
  transform: {},
  globalSetup: '<rootDir>/test/support/runner/global-setup.js',
  setupFiles: ['<rootDir>/test/support/runner/register.js'],
  testSequencer: '<rootDir>/test/support/runner/sequencer.js',
  // Many tests wait for other processes, so a worker for each core would leave cores idle.
  maxWorkers: 5,
};
