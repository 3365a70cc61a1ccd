// Lints the Python and Go files. Java's compiler does the same for its server, as pom.xml asks.
import { execFileSync } from 'node:child_process';
import { CACHE, exec, installPython, requireGo, SOURCES } from './install.js';

installPython('ruff');
const ruff = (...args: string[]) =>
  exec(`${CACHE}/ruff/bin/ruff`, [...args, '--no-cache', `--config=${SOURCES}/python/ruff.toml`]);
ruff('check', `${SOURCES}/python`, 'examples/python', 'test/examples');
ruff('format', '--check', `${SOURCES}/python`, 'test/examples');

requireGo();
exec('go', ['vet', '.'], `${SOURCES}/go`);
const unformatted = execFileSync('gofmt', ['-l', `${SOURCES}/go`], { encoding: 'utf8' });
if (unformatted) throw new Error(`Run gofmt -w on:\n${unformatted}`);
