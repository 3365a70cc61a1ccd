import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build } from 'esbuild';
import { findRedisBinary } from '../../../dist/src/redis/connection/embedded-binary.js';

/** Tests start the command hundreds of times, and as one file it starts in a quarter of the time. */
function bundleCommand() {
  // Each file keeps its own address, since it finds the Lua scripts and the console from there.
  const keepAddress = ({ path }) =>
    path.startsWith(resolve('dist'))
      ? {
          contents: readFileSync(path, 'utf8').replaceAll(
            'import.meta.url',
            JSON.stringify(pathToFileURL(path)),
          ),
        }
      : undefined;
  return build({
    entryPoints: ['dist/src/cli/main.js'],
    outdir: 'node_modules/.cache/command',
    outExtension: { '.js': '.mjs' },
    bundle: true,
    splitting: true,
    platform: 'node',
    format: 'esm',
    external: ['jiti', 'undici', '@aws-sdk/*', 'msgpackr-extract'],
    banner: { js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);" },
    plugins: [{ name: 'keep-address', setup: (bundler) => bundler.onLoad({ filter: /\.js$/ }, keepAddress) }],
  });
}

export default async function setup(_config, { runner }) {
  // Fetches a Redis once, if there is none, rather than in every test file at the same time.
  await findRedisBinary({ warn: (_fields, message) => console.log(`\n${message}`) });
  if (!runner.includes('jest-light-runner')) return;
  await bundleCommand();
  process.env.TEST_COMMAND = resolve('node_modules/.cache/command/main.mjs');
}
