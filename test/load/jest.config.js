import install from '../install/jest.config.js';

export default { ...install, displayName: 'load', roots: ['<rootDir>/test/load'] };
