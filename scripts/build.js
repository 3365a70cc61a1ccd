import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { buildSync } from 'esbuild';

rmSync('dist', { recursive: true, force: true });
execFileSync(process.execPath, ['node_modules/typescript/bin/tsc'], { stdio: 'inherit' });
cpSync('src/redis', 'dist/src/redis', { recursive: true, filter: (path) => !path.endsWith('.ts') });
chmodSync('dist/src/cli/main.js', 0o755);

const { metafile } = buildSync({
  entryPoints: ['src/console/main.tsx', { in: 'src/console/styles/main.css', out: 'main' }],
  outdir: 'dist/console/assets',
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2023',
  metafile: true,
  banner: { js: '/*! The licences of the libraries in this file are in licenses.txt. */' },
});

// The console's libraries are bundled, so users do not install them, and their licences must travel with the bundle.
const bundled = new Set(
  Object.keys(metafile.inputs).flatMap((path) => /.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []),
);
const licenceOf = (folder) =>
  readFileSync(`${folder}/${readdirSync(folder).find((name) => /^licen[cs]e/i.test(name))}`, 'utf8');
const licences = [...bundled].map(
  (folder) => `${folder.split('node_modules/').at(-1)}\n\n${licenceOf(folder)}`,
);
writeFileSync('dist/console/assets/licenses.txt', licences.join('\n\n'));
cpSync('src/console/icon.svg', 'dist/console/assets/icon.svg');
cpSync('src/console/index.html', 'dist/console/index.html');

// Written last, so that a build that failed half way counts as none.
writeFileSync('node_modules/.a2a-inbox-built', '');
