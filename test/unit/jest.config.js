import main from '../../jest.config.js';

export default {
  ...main,
  rootDir: '../..',
  roots: ['<rootDir>/test/unit'],
  globalSetup: undefined,
  maxWorkers: 1,
};
