const common = {
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2023' } }] },
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': ['$1.js', '$1.ts'] },
};

export default {
  projects: [
    {
      ...common,
      displayName: 'unit',
      roots: ['<rootDir>/test/unit'],
      setupFilesAfterEnv: ['<rootDir>/test/support/setup-unit.ts'],
    },
    {
      ...common,
      displayName: 'redis',
      roots: ['<rootDir>/test/integration', '<rootDir>/test/system'],
      globalSetup: '<rootDir>/test/support/global-setup.js',
      setupFilesAfterEnv: ['<rootDir>/test/support/setup.ts'],
    },
  ],
  // A limit for hangs only: tests wait for conditions, and a busy machine must not fail them.
  testTimeout: 180_000,
  // Many tests wait for other processes, so a worker for each core would leave cores idle.
  maxWorkers: 4,
  // A worker keeps the modules of every file that it has run, and slows down under them.
  workerIdleMemoryLimit: '300MB',
};
