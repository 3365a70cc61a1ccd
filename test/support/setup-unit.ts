import { afterEach } from '@jest/globals';
import { cleanUp } from './cleanup.js';

afterEach(cleanUp);
