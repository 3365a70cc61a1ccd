import main from '../../jest.config.js';

export default { ...main, rootDir: '../..', roots: ['<rootDir>/test/browser'], maxWorkers: 3 };
