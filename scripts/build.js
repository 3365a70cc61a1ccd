import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { relative } from 'node:path';
import { build } from 'esbuild';

const { dependencies, peerDependencies } = JSON.parse(readFileSync('package.json', 'utf8'));

const licenceOf = (folder) =>
  readFileSync(`${folder}/${readdirSync(folder).find((name) => /^licen[cs]e/i.test(name))}`, 'utf8');

/** Users do not install the libraries in a bundle, so their licences must travel with it. */
async function bundle({ preamble = '', ...options }) {
  const { metafile } = await build({
    bundle: true,
    format: 'esm',
    target: 'es2023',
    metafile: true,
    banner: { js: `/*! The licences of the libraries in this file are in licenses.txt. */${preamble}` },
    ...options,
  });
  const folders = new Set(
    Object.keys(metafile.inputs).flatMap((path) => /.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []),
  );
  const licences = [...folders].map(
    (folder) => `${folder.split('node_modules/').at(-1)}\n\n${licenceOf(folder)}`,
  );
  writeFileSync(`${options.outdir}/licenses.txt`, licences.join('\n\n'));
}

/** Each of our modules keeps its own address in the bundle, since it finds files such as the Lua scripts from there. */
function keepAddress({ path }) {
  if (!/^(src|workers)\b/.test(relative('dist', path))) return undefined;
  const address = `new URL(${JSON.stringify(relative('dist/bundle', path))}, import.meta.url).href`;
  return { contents: readFileSync(path, 'utf8').replaceAll('import.meta.url', address) };
}

rmSync('dist', { recursive: true, force: true });
execFileSync(process.execPath, ['node_modules/typescript/bin/tsc'], { stdio: 'inherit' });
cpSync('src/redis', 'dist/src/redis', { recursive: true, filter: (path) => !path.endsWith('.ts') });

// The package runs from this bundle, since Node takes as long to load our modules one by one as to load BullMQ.
// A library that is only in devDependencies goes into it. That suits those whose packages are mostly not code.
await bundle({
  entryPoints: { index: 'dist/src/index.js', testing: 'dist/src/testing.js', cli: 'dist/src/cli/main.js' },
  outdir: 'dist/bundle',
  platform: 'node',
  splitting: true,
  external: Object.keys({ ...dependencies, ...peerDependencies }),
  // Bundled CommonJS requires Node's own modules.
  preamble: `
import { createRequire as requireFrom } from 'node:module';
const require = requireFrom(import.meta.url);`,
  plugins: [{ name: 'keep-address', setup: (bundler) => bundler.onLoad({ filter: /\.js$/ }, keepAddress) }],
});
chmodSync('dist/bundle/cli.js', 0o755);

await bundle({
  entryPoints: ['src/console/main.tsx', { in: 'src/console/styles/main.css', out: 'main' }],
  outdir: 'dist/console/assets',
  minify: true,
});
cpSync('src/console/icon.svg', 'dist/console/assets/icon.svg');
cpSync('src/console/index.html', 'dist/console/index.html');

// Written last, so that a build that failed half way counts as none.
writeFileSync('node_modules/.a2a-inbox-built', '');
