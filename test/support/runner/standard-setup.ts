import { addHooks } from '../hooks.js';

addHooks();
