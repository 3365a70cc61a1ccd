import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { defer, tempFolder } from './cleanup.js';
import { until } from './until.js';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const CLI = process.env.TEST_COMMAND ?? `${ROOT}dist/bundle/cli.js`;

/** This environment, less whatever would configure an inbox. */
export function cleanEnv() {
  const ours = /^(INBOX_|REDIS_|npm_|PORT$|HOST$|PUBLIC_URL$|LOG_LEVEL$|NODE_ENV$)/;
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !ours.test(name)));
}

/** Starts a program, which is killed after the test if it is still running. */
export function launch(command, args, { env = {}, cwd = tempFolder() } = {}) {
  const child = spawn(command, args, {
    cwd,
    // Reading extra certificates takes Node a tenth of a second, and our programs only call loopback servers.
    env: {
      ...cleanEnv(),
      ...(command === process.execPath && process.env.TEST_COMMAND && { NODE_EXTRA_CA_CERTS: undefined }),
      ...env,
    },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const started = {
    pid: child.pid,
    cwd,
    stdout: '',
    stderr: '',
    /** Resolves to the exit code, or to the signal that ended it. */
    exited: once(child, 'close').then(([code, signal]) => code ?? signal),
    signal: (name) => child.kill(name),
    stop: (name = 'SIGTERM') => (child.kill(name), started.exited),
    /** Resolves to the match, once standard output has one. */
    async prints(pattern) {
      let closed = false;
      void started.exited.then(() => (closed = true));
      await until(() => closed || pattern.test(started.stdout));
      const match = pattern.exec(started.stdout);
      if (!match)
        throw new Error(`It ended without printing ${pattern}:\n${started.stdout}${started.stderr}`);
      return match;
    },
    logs: () =>
      started.stdout
        .split('\n')
        .slice(0, -1)
        .filter((line) => line.startsWith('{'))
        .map((line) => JSON.parse(line)),
  };
  child.stdout.setEncoding('utf8').on('data', (text) => (started.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (started.stderr += text));
  defer(() => (child.kill('SIGKILL'), child.stdout.destroy(), child.stderr.destroy(), started.exited));
  return started;
}

/** Runs a program to its end. */
export async function run(command, args, options?) {
  const started = launch(command, args, options);
  const code = await started.exited;
  return { code, stdout: started.stdout, stderr: started.stderr };
}

export const cli = (args, options?) => run(process.execPath, [CLI, ...args], options);

/** Starts `a2a-inbox serve`, and resolves once it is ready or, with `ready: false`, listens. */
export async function spawnService({ args = [], env, cwd, ready = true } = {}) {
  const started = launch(process.execPath, [CLI, 'serve', ...args], { env: { PORT: '0', ...env }, cwd });
  const [, url] = await started.prints(/"url":"([^"]+)".*"Listening"/);
  if (ready) await started.prints(/"msg":"Ready"/);
  return Object.assign(started, { url });
}
