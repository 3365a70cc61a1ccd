// Tests start the command hundreds of times. As one file with V8's code cache, it starts in a fraction of the time.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { build } from 'esbuild';

const DIST = fileURLToPath(new URL('../../../dist/', import.meta.url));
const MAIN = join(DIST, 'src/cli/main.js');

// With TEST_SAVE_CODE, it saves the code that this run has compiled. V8 ignores a cache that another version wrote.
const STARTER = `const { existsSync, readFileSync, writeFileSync } = require('node:fs');
const { Script } = require('node:vm');
const [filename, cache] = [__filename + '.bundle', __filename + '.cache'];
const cachedData = existsSync(cache) ? readFileSync(cache) : undefined;
const script = new Script(readFileSync(filename, 'utf8'), { filename, cachedData });
if (process.env.TEST_SAVE_CODE) process.on('exit', () => writeFileSync(cache, script.createCachedData()));
script.runInThisContext()(require, __filename, __dirname);
`;

function adapt({ path }) {
  if (!path.startsWith(DIST)) return undefined;
  // Each file keeps its own address, since it finds the Lua scripts and the console from there.
  const contents = readFileSync(path, 'utf8').replaceAll(
    'import.meta.url',
    JSON.stringify(pathToFileURL(path)),
  );
  // Only a script can use a code cache, and a script cannot await at its top level.
  return {
    contents:
      path === MAIN
        ? contents.replace(/^#![^\n]*(.*\nimport [^\n]+)(.*)$/s, '$1\n(async () => {$2})();')
        : contents,
  };
}

/** Writes the built command to `path`, a `.cjs` file under `node_modules`. The modules in `first` run before it. */
export async function bundleCommand(path, first = []) {
  mkdirSync(dirname(path), { recursive: true });
  await build({
    entryPoints: [MAIN],
    inject: first,
    outfile: `${path}.bundle`,
    bundle: true,
    platform: 'node',
    format: 'cjs',
    supported: { 'dynamic-import': false },
    external: ['jiti', '@aws-sdk/*', 'msgpackr-extract'],
    // Without comments it is all ASCII, which is quicker to read.
    minifyWhitespace: true,
    lineLimit: 120,
    legalComments: 'none',
    banner: { js: "(function (require, __filename, __dirname) { 'use strict';" },
    footer: { js: '})' },
    plugins: [{ name: 'adapt', setup: (bundler) => bundler.onLoad({ filter: /\.js$/ }, adapt) }],
  });
  writeFileSync(path, STARTER);
}
