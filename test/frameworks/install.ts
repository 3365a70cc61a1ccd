// Installs the servers from their registries, at the pinned versions, and skips what is up to date.
import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const SOURCES = fileURLToPath(new URL('servers', import.meta.url));
export const CACHE = fileURLToPath(new URL('.cache', import.meta.url));
export const NODE = process.env.FRAMEWORKS_NODE ?? process.execPath;

export function exec(command: string, args: string[], cwd?: string) {
  execFileSync(command, args, { cwd, stdio: 'inherit' });
}

/** What a tool says of its version. Throws `advice` if it is missing, or `isRecent` refuses it. */
function requireTool(command: string, args: string[], advice: string, isRecent = (_said: string) => true) {
  const { status, stdout } = spawnSync(command, args, { encoding: 'utf8' });
  if (status !== 0 || !isRecent(stdout)) throw new Error(advice);
  return stdout;
}

function filesAt(path: string): string[] {
  if (statSync(path).isFile()) return [path];
  return readdirSync(path).flatMap((name) => filesAt(join(path, name)));
}

/** Builds `folder` anew, unless it was built in this place, by this tool, from files of this content. */
function unlessUpToDate(folder: string, tool: string, sources: string[], build: () => void) {
  const hash = createHash('sha256').update(folder).update(tool);
  for (const file of sources.flatMap(filesAt)) hash.update(readFileSync(file));
  const [stamp, wanted] = [`${folder}/.installed`, hash.digest('hex')];
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === wanted) return;
  console.log(`Installing ${folder}…`);
  rmSync(folder, { recursive: true, force: true });
  build();
  writeFileSync(stamp, wanted);
}

/** Each lock file gets an environment of its own, since the frameworks need different versions of the SDK. */
export function installPython(name: string) {
  const tool = requireTool(
    'python3',
    ['-c', 'import ensurepip, sys; assert sys.version_info >= (3, 11); print(sys.executable, sys.version)'],
    'The Python servers need Python 3.11 or later, with its venv module, on PATH as python3.',
  );
  const lockOf = (each: string) => `${SOURCES}/python/requirements/${each}.txt`;
  // uv installs all the environments in the time that pip takes for one.
  unlessUpToDate(`${CACHE}/uv`, tool, [lockOf('uv')], () => {
    exec('python3', ['-m', 'venv', `${CACHE}/uv`]);
    exec(`${CACHE}/uv/bin/pip`, ['install', '--quiet', '--requirement', lockOf('uv')]);
  });
  const folder = `${CACHE}/${name}`;
  unlessUpToDate(folder, tool, [lockOf(name)], () => {
    exec(`${CACHE}/uv/bin/python`, ['-m', 'venv', '--without-pip', folder]);
    exec(`${CACHE}/uv/bin/uv`, ['pip', 'sync', '--quiet', '--python', folder, lockOf(name)]);
  });
}

export function installNode(project = `${SOURCES}/node`) {
  const tool = requireTool(
    NODE,
    ['-p', 'process.versions.node'],
    'The JavaScript servers and examples need Node 22 or later. Run this with it, or set FRAMEWORKS_NODE to its path.',
    (version) => Number.parseInt(version) >= 22,
  );
  unlessUpToDate(`${project}/node_modules`, tool, [`${project}/package-lock.json`], () =>
    exec('npm', ['ci', '--prefix', project, '--prefer-offline']),
  );
}

export function requireGo() {
  return requireTool('go', ['version'], 'The Go server needs Go 1.26 or later on PATH.');
}

export function installGo() {
  unlessUpToDate(`${CACHE}/go`, requireGo(), [`${SOURCES}/go`], () =>
    exec('go', ['build', '-buildvcs=false', '-o', `${CACHE}/go/server`, '.'], `${SOURCES}/go`),
  );
}

export function installJava() {
  const advice = 'The Java server needs a JDK, 17 or later, and Maven on PATH.';
  const tool = requireTool('javac', ['--version'], advice, (said) => Number(/\d+/.exec(said)) >= 17);
  requireTool('mvn', ['--version'], advice);
  unlessUpToDate(`${CACHE}/java`, tool, [`${SOURCES}/java`], () =>
    exec(
      'mvn',
      ['--batch-mode', '--quiet', '-Dquarkus.analytics.disabled=true', 'package'],
      `${SOURCES}/java`,
    ),
  );
}
