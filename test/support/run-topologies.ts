// `npm run test:topologies -- [jest arguments]` runs tests against a three-node cluster, and then against Valkey.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { cleanUp } from './cleanup.js';
import { ROOT } from './processes.js';
import { startCluster, startServer } from './topologies.js';

const ROOTS = ['test/integration', 'test/system', 'test/faults'];
const valkey = { path: process.env.VALKEY_PATH ?? 'valkey-server' };
const TOPOLOGIES = {
  'Redis Cluster': () => startCluster(),
  Valkey: () => startServer({ binary: valkey }),
};

if (spawnSync(valkey.path, ['--version']).status !== 0) {
  console.error(`${valkey.path} does not run. Put valkey-server on PATH, or set VALKEY_PATH to that file.`);
  process.exit(1);
}

// A terminal interrupts the tests too; this process stays to stop the servers.
let interrupted = false;
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => (interrupted = true));

const results = [];
for (const [name, start] of Object.entries(TOPOLOGIES)) {
  if (interrupted) break;
  try {
    const env = { ...process.env, TEST_REDIS_URL: (await start()).url };
    console.log(`\nOn ${name}:`);
    const tests = spawn('npm', ['test', '--silent', '--', ...process.argv.slice(2), '--roots', ...ROOTS], {
      cwd: ROOT,
      env,
      stdio: 'inherit',
    });
    const [code] = await once(tests, 'exit');
    results.push(`${name}: ${code === 0 ? 'passed' : 'failed'}`);
    if (code !== 0) process.exitCode = 1;
  } finally {
    await cleanUp();
  }
}
console.log(`\n${results.join('\n')}`);
