import main from '../../jest.config.js';

const withRedis = main.projects.find(({ displayName }) => displayName === 'redis');

export default {
  ...withRedis,
  displayName: 'install',
  rootDir: '../..',
  roots: ['<rootDir>/test/install'],
  testTimeout: 400_000,
  maxWorkers: 2,
};
