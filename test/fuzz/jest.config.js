import main from '../../jest.config.js';

export default { ...main, rootDir: '../..', roots: ['<rootDir>/test/fuzz'], maxWorkers: 3 };
