// Node's module hooks for `npm test`. They do what Jest's own loader would: compile TypeScript and provide `@jest/globals`.
import { existsSync, readFileSync } from 'node:fs';
import { transformSync } from '@swc/core';

const GLOBALS = new URL('globals.js', import.meta.url).href;
const TEST_FILE = new URL('test-file.js', import.meta.url).href;

export function resolve(specifier, context, next) {
  if (specifier === '@jest/globals') return { url: GLOBALS, shortCircuit: true };
  if (!specifier.startsWith('.') || context.parentURL.includes('/node_modules/')) return next(specifier);
  const source = new URL(specifier.replace(/\.js$/, '.ts'), context.parentURL);
  return existsSync(source) ? { url: source.href, shortCircuit: true } : next(specifier);
}

export function load(url, context, next) {
  const file = new URL(url);
  if (!file.pathname.endsWith('.ts')) return next(url, context);
  const ending = file.pathname.endsWith('.test.ts')
    ? `\n(await import('${TEST_FILE}')).completeTestFile();`
    : '';
  const { code } = transformSync(readFileSync(file, 'utf8') + ending, {
    filename: file.pathname,
    jsc: { target: 'es2023', parser: { syntax: 'typescript' } },
    sourceMaps: 'inline',
    inlineSourcesContent: false,
  });
  return { format: 'module', source: code, shortCircuit: true };
}
