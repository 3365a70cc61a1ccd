// Installs the servers that are named, or all, and tests them. Arguments from the first flag on go to Jest:
//   npm run test:frameworks -- python-0.3 go -t 'a cancel'
import { spawnSync } from 'node:child_process';
import { SERVERS } from './servers.js';

const args = process.argv.slice(2);
const firstFlag = args.findIndex((arg) => arg.startsWith('-'));
const jestArgs = firstFlag === -1 ? [] : args.splice(firstFlag);
const names = args.length > 0 ? [...new Set(args)] : Object.keys(SERVERS);

try {
  const unknown = names.find((name) => !Object.hasOwn(SERVERS, name));
  if (unknown)
    throw new Error(`There is no server "${unknown}". Pick from: ${Object.keys(SERVERS).join(' ')}`);
  for (const name of names) SERVERS[name].program.install();
} catch (error) {
  console.error(error.message);
  process.exit(1);
}

const { status } = spawnSync(
  process.execPath,
  [
    '--experimental-vm-modules',
    '--disable-warning=ExperimentalWarning',
    'node_modules/jest/bin/jest.js',
    '--config=test/frameworks/jest.config.js',
    ...jestArgs,
  ],
  { stdio: 'inherit', env: { ...process.env, FRAMEWORKS_SERVERS: names.join(' ') } },
);
process.exit(status ?? 1);
