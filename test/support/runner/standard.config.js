// Jest's standard runner, for the suites outside `npm test`.
import { fileURLToPath } from 'node:url';

export default {
  rootDir: fileURLToPath(new URL('../../..', import.meta.url)),
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2023' } }] },
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': ['$1.js', '$1.ts'] },
  globalSetup: '<rootDir>/test/support/runner/global-setup.js',
  setupFilesAfterEnv: ['<rootDir>/test/support/runner/standard-setup.ts'],
};
