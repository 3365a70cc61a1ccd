export { deliver, fakeEvent } from './library/testing.js';
