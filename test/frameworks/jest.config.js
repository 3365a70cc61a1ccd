import main from '../../jest.config.js';

const withRedis = main.projects.find(({ displayName }) => displayName === 'redis');

export default {
  ...withRedis,
  displayName: 'frameworks',
  rootDir: '../..',
  roots: ['<rootDir>/test/frameworks'],
  testTimeout: main.testTimeout,
};
