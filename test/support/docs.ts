import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ROOT } from './processes.js';

export const read = (path) => readFileSync(join(ROOT, path), 'utf8');
export const snippets = (path, language) =>
  Array.from(read(path).matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, 'gms')), ([, code]) => code);

export function brokenLinksIn(root) {
  const pages = [
    'README.md',
    'CHANGELOG.md',
    'examples/README.md',
    ...readdirSync(`${ROOT}docs`).map((name) => `docs/${name}`),
  ].filter((name) => name.endsWith('.md'));
  const anchorsOf = (page) =>
    Array.from(read(page).matchAll(/^#+ (.*)/gm), ([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  return pages.flatMap((page) =>
    Array.from(read(page).matchAll(/\]\((?!http)([^)#]*)#?([^)]*)\)/g))
      .filter(([, path, anchor]) => {
        const target = path ? join(dirname(page), path) : page;
        return !existsSync(join(root, target)) || (anchor && !anchorsOf(target).includes(anchor));
      })
      .map(([link]) => `${page}: ${link}`),
  );
}
