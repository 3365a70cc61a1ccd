// Lets `npm start`, `test` and `pack` work in a fresh clone: installs and builds, if either is out of date.
import { execSync } from 'node:child_process';
import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const filesIn = (folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name));

if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
  console.log('Installing dependencies…');
  execSync('npm ci --include=dev --ignore-scripts --prefer-offline', { stdio: 'inherit' });
}

const builtAt = existsSync('dist') ? changedAt('node_modules/.a2a-inbox-built') : 0;
if (['tsconfig.json', ...filesIn('src'), ...filesIn('workers')].some((file) => changedAt(file) > builtAt)) {
  console.log('Building…');
  await import('./build.js');
}
