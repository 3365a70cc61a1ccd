import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempFolder } from '../../test/support/cleanup.js';
import { ROOT, run } from '../../test/support/processes.js';
import { median, megabytes, show } from '../figures.js';

/** The libraries that the inbox is built on. */
const REQUIRED = ['express', 'bullmq', 'ioredis', 'zod', 'jose'];

async function succeed(cwd, command, ...args) {
  const { code, stdout, stderr } = await run(command, args, { cwd, env: { NODE_EXTRA_CA_CERTS: undefined } });
  if (code !== 0) throw new Error(`${command} ${args.join(' ')} ended with ${code}:\n${stdout}${stderr}`);
  return stdout.trim();
}

async function install(...specs) {
  const cwd = tempFolder();
  writeFileSync(join(cwd, 'package.json'), '{}');
  await succeed(cwd, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...specs);
  return cwd;
}

/** Installs the five packages, at the versions that a2a-inbox asks for, and resolves to the folder. */
export function installRequired() {
  const { dependencies } = JSON.parse(readFileSync(`${ROOT}package.json`, 'utf8'));
  return install(...REQUIRED.map((name) => `${name}@${dependencies[name]}`));
}

export const installedBytes = (cwd) =>
  readdirSync(join(cwd, 'node_modules'), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .reduce((total, { parentPath, name }) => total + statSync(join(parentPath, name)).size, 0);

/** Node's own start is left out, since it would bring the ratio nearer to 1. */
async function importMs(cwd, names) {
  const program = `const before = process.cpuUsage();
    for (const name of ${JSON.stringify(names)}) await import(name);
    const { user, system } = process.cpuUsage(before);
    console.log(String((user + system) / 1000));`;
  return Number(await succeed(cwd, process.execPath, '--input-type=module', '-e', program));
}

export async function weight({ rounds }) {
  const folder = tempFolder();
  const packed = await succeed(ROOT, 'npm', 'pack', '--ignore-scripts', '--pack-destination', folder);
  const [ours, theirs] = [await install(join(folder, packed.split('\n').at(-1))), await installRequired()];
  const pairs = [];
  for (let round = 0; round < rounds * 7; round += 1) {
    pairs.push({
      required: await importMs(theirs, REQUIRED),
      alone: await importMs(ours, ['a2a-inbox']),
      calling: await importMs(ours, ['a2a-inbox', '@a2a-js/sdk', '@a2a-js/sdk/client', 'undici']),
    });
  }
  const row = (cwd, name) => ({
    MB: megabytes(installedBytes(cwd)),
    'MB, ratio': installedBytes(cwd) / installedBytes(theirs),
    'import, CPU ms': median(pairs.map((pair) => pair[name])),
    'CPU, ratio': median(pairs.map((pair) => pair[name] / pair.required)),
  });
  show('Installed from the tarball, and imported', {
    [REQUIRED.join(', ')]: row(theirs, 'required'),
    'a2a-inbox': row(ours, 'alone'),
    'a2a-inbox, and what its first call to an agent loads': row(ours, 'calling'),
  });
}
