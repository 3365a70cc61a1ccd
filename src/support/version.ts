import { createRequire } from 'node:module';

export const VERSION = (createRequire(import.meta.url)('a2a-inbox/package.json') as { version: string })
  .version;
