// The servers behind the workflow engines, on loopback, until the test ends.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, readdirSync } from 'node:fs';
import { reservePort } from '../../frameworks/tests/ports.js';
import { defer, tempFolder } from '../../support/cleanup.js';
import { launch } from '../../support/processes.js';
import { until } from '../../support/until.js';

const NOBODY = 65_534;
const DEBIAN = '/usr/lib/postgresql';

export async function startTemporal() {
  const port = await reservePort();
  const flags = [
    '--headless',
    '--ip',
    '127.0.0.1',
    '--port',
    port,
    '--disable-config-env',
    '--disable-config-file',
  ];
  const server = launch(process.env.TEMPORAL_PATH ?? 'temporal', ['server', 'start-dev', ...flags], {
    env: { TEMPORAL_VERSION_CHECK_DISABLED: '1' },
  });
  await server.prints(/Server: /);
  return { TEMPORAL_ADDRESS: `127.0.0.1:${port}` };
}

export async function startPostgres() {
  // Debian keeps the server's programs off PATH.
  const bin = existsSync(DEBIAN) ? `${DEBIAN}/${readdirSync(DEBIAN).at(-1)}/bin/` : '';
  const [cwd, port] = [tempFolder(), await reservePort()];
  // PostgreSQL refuses to run as root.
  const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (user.uid) chownSync(cwd, NOBODY, NOBODY);
  const options = { cwd, ...user, env: { PATH: process.env.PATH, LC_ALL: 'C' } };
  execFileSync(
    `${bin}initdb`,
    ['-D', 'data', '-U', 'test', '-A', 'trust', '-E', 'UTF8', '--no-sync'],
    options,
  );
  const flags = ['-D', 'data', '-h', '127.0.0.1', '-p', port, '-k', '', '-F'];
  const server = spawn(`${bin}postgres`, flags, { ...options, stdio: 'ignore' });
  const exited = once(server, 'exit');
  defer(() => (server.kill('SIGQUIT'), exited));
  await until(() => execFileSync(`${bin}pg_isready`, ['-h', '127.0.0.1', '-p', port], options));
  return { DBOS_SYSTEM_DATABASE_URL: `postgresql://test:test@127.0.0.1:${port}/trips` };
}
