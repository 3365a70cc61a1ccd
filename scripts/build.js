import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { buildSync } from 'esbuild';

rmSync('dist', { recursive: true, force: true });
execFileSync(process.execPath, ['node_modules/typescript/bin/tsc'], { stdio: 'inherit' });
cpSync('src/redis', 'dist/src/redis', { recursive: true, filter: (path) => !path.endsWith('.ts') });
chmodSync('dist/src/cli/main.js', 0o755);

// Preact is bundled, so users do not install it, and its licence must travel with the bundle.
buildSync({
  entryPoints: ['src/console/main.tsx', { in: 'src/console/styles/main.css', out: 'main' }],
  outdir: 'dist/console/assets',
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2023',
  banner: { js: `/*! Includes Preact.\n\n${readFileSync('node_modules/preact/LICENSE', 'utf8')}*/` },
});
cpSync('src/console/icon.svg', 'dist/console/assets/icon.svg');
cpSync('src/console/index.html', 'dist/console/index.html');

// Written last, so that a build that failed half way counts as none.
writeFileSync('node_modules/.a2a-inbox-built', '');
