// Plays the Dockerfile and docker-compose.yml without an engine. A folder stands for each image's root.
import { cpSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { basename, join, posix, relative } from 'node:path';
import { parse } from 'yaml';
import { readEnvFile } from '../../src/config/env-file.js';
import { findOrFetchRedis } from '../../src/redis/connection/fetch-binary.js';
import { tempFolder } from './cleanup.js';
import { freePort } from './http.js';
import { launch, ROOT, run } from './processes.js';
import { until } from './until.js';

const linesOf = (file) =>
  readFileSync(join(ROOT, file), 'utf8')
    .replaceAll('\\\n', ' ')
    .split('\n')
    .filter((line) => line.trim() !== '' && !line.startsWith('#'));

/** The last pattern that matches the path, or a folder above it, decides. */
export function isIgnored(path) {
  const places = path.split('/').map((_, index, parts) => parts.slice(0, index + 1).join('/'));
  const matches = (pattern) => {
    const glob = new RegExp(`^${pattern.replaceAll('.', '\\.').replaceAll('*', '[^/]*')}$`);
    return places.some((place) => glob.test(place));
  };
  const rule = linesOf('.dockerignore').findLast((line) => matches(line.replace(/^!/, '')));
  return rule !== undefined && !rule.startsWith('!');
}

/** Moves the absolute paths in a command under `root`. */
export const under = (root, text) => text.replace(/(^|\s)\//g, `$1${root}/`);

function copy(stage, words, stages) {
  const from = words[0].startsWith('--from=') && stages[words.shift().slice('--from='.length)];
  const target = words.pop();
  const context = stage.context;
  const named = (word) => new RegExp(`^${word.replaceAll('.', '\\.').replace('*', '.*')}$`);
  const expand = (word) => {
    if (word === '.') return readdirSync(context).filter((name) => !isIgnored(name));
    return word.includes('*') ? readdirSync(context).filter((name) => named(word).test(name)) : word;
  };
  const isFolder = target.endsWith('/') || words.includes('.');
  for (const source of words.flatMap(expand)) {
    if (!from && isIgnored(source)) throw new Error(`.dockerignore leaves out ${source}`);
    const place = posix.resolve(stage.workdir, target, isFolder ? basename(source) : '');
    cpSync(join(from ? from.root : context, source), join(stage.root, place), {
      recursive: true,
      verbatimSymlinks: true,
      filter: (path) => Boolean(from) || !isIgnored(relative(context, path)),
    });
  }
}

/** Runs the Dockerfile's steps with this machine's Node, and resolves to its last stage. */
export async function buildImage(context) {
  const stages = {};
  let stage;
  const instructions = {
    FROM([, , name]) {
      stage = stages[name] = { context, root: tempFolder(), workdir: '/', env: {}, user: 'root' };
      mkdirSync(join(stage.root, 'usr/local/bin'), { recursive: true });
    },
    WORKDIR: ([path]) => mkdirSync(join(stage.root, (stage.workdir = path)), { recursive: true }),
    ENV: (pairs) => Object.assign(stage.env, Object.fromEntries(pairs.map((pair) => pair.split('=')))),
    COPY: (words) => copy(stage, words, stages),
    async RUN(words) {
      // Only root may give a folder away.
      const command = under(stage.root, words.join(' ')).replace('chown node:node', 'test -d');
      const env = { ...stage.env, npm_config_prefer_offline: 'true', npm_config_audit: 'false' };
      const { code, stdout, stderr } = await run('sh', ['-c', command], {
        cwd: join(stage.root, stage.workdir),
        env,
      });
      if (code !== 0) throw new Error(`RUN ${command} failed:\n${stdout}${stderr}`);
    },
    USER: ([name]) => (stage.user = name),
    EXPOSE: ([port]) => (stage.port = port),
    CMD: (words) => (stage.command = JSON.parse(words.join(' '))),
  };
  for (const line of linesOf('Dockerfile')) {
    const [name, ...words] = line.trim().split(/\s+/);
    if (!instructions[name]) throw new Error(`The rehearsal does not know ${name}`);
    await instructions[name](words);
  }
  return stage;
}

/** The services of the compose file in `project`, each with all of its environment. */
export function readServices(project) {
  const variables = readEnvFile(join(project, '.env'));
  const fill = (text) =>
    text.replace(/\${(\w+):-([^$}]*)}/g, (_, name, fallback) => variables[name] || fallback);
  // Twice, since a default may hold another variable.
  const text = fill(fill(readFileSync(join(project, 'docker-compose.yml'), 'utf8')));
  const { services } = parse(text, { merge: true });
  for (const service of Object.values(services)) {
    const files = (service.env_file ?? []).map(({ path }) => readEnvFile(join(project, path)));
    service.environment = Object.assign({}, ...files, service.environment);
    // Compose fills in variables after it has read the YAML, so an empty one is not null.
    for (const name of Object.keys(service.environment)) service.environment[name] ??= '';
  }
  return services;
}

/** The compose file's Redis, on loopback, with a folder for its volume. */
export async function redisService({ command, volumes, healthcheck }) {
  const { path, env } = await findOrFetchRedis(console);
  const [port, volume] = [String(await freePort()), tempFolder()];
  const args = command.slice(1).map((word) => (word === volumes[0].target ? volume : word));
  const redisCli = (...words) => run(path.replace(/server$/, 'cli'), ['-p', port, ...words], { env });
  const isHealthy = async () => (await redisCli(...healthcheck.test.slice(2))).code === 0;
  const start = async () => {
    const server = launch(path, [...args, '--bind', '127.0.0.1', '--port', port], { env });
    await until(isHealthy);
    return server;
  };
  return { url: `redis://127.0.0.1:${port}`, volume, start, isHealthy, cli: redisCli };
}
