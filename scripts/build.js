import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, rmSync, writeFileSync } from 'node:fs';

rmSync('dist', { recursive: true, force: true });
execFileSync(process.execPath, ['node_modules/typescript/bin/tsc'], { stdio: 'inherit' });
cpSync('src/redis/lua', 'dist/src/redis/lua', { recursive: true });
chmodSync('dist/src/cli/main.js', 0o755);
// Written last, so that a build that failed half way counts as none.
writeFileSync('node_modules/.a2a-inbox-built', '');
