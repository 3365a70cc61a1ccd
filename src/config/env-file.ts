import { readFileSync } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { parse } from 'dotenv';
import { InboxError } from '../support/errors.js';
import { UNDECODABLE } from '../support/text.js';

export type Environment = Record<string, string | undefined>;

/** Reads UTF-8, or UTF-16 as Windows tools save it. Empty if there is no such file. */
export function readEnvText(path: string): string {
  try {
    return legacyHookDecode(readFileSync(path));
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    // Python projects often name their virtual environment's folder `.env`.
    if (code === 'ENOENT' || code === 'EISDIR') return '';
    throw new InboxError('invalid_setting', `${path}: cannot be read (${code})`);
  }
}

export function readEnvFile(path = '.env'): Environment {
  return parse(readEnvText(path));
}

/** A problem for each value that was saved in a legacy code page. */
export function undecodable(env: Environment): string[] {
  return Object.keys(env)
    .filter((name) => env[name]?.includes(UNDECODABLE))
    .map((name) => `${name} has a character that is not UTF-8; save .env as UTF-8`);
}

const ASSIGNMENT = /^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*('[^']*'|"(?:\\.|[^"\\])*"|.*)/gm;

function differenceIn(raw: string): string | undefined {
  if (raw.startsWith("'")) return undefined;
  const isQuoted = raw.startsWith('"');
  const value = isQuoted ? raw : raw.replace(/\s#.*/, '');
  if (/\$[A-Za-z_{$]/.test(value)) return 'a "$", which Compose expands';
  if (isQuoted)
    return /\\[\\"abftv0]/.test(value) ? 'a backslash, which Compose takes for an escape' : undefined;
  if (value.startsWith('`')) return 'backticks, which Compose keeps';
  return value.includes('#') ? 'a "#", which only Compose keeps' : undefined;
}

/** A warning for each value that Docker Compose and this program would read differently. It never shows the value. */
export function ambiguous(path = '.env'): string[] {
  return [...readEnvText(path).matchAll(ASSIGNMENT)].flatMap(([, name, raw = '']) => {
    const difference = differenceIn(raw);
    return difference
      ? `${name} in ${path} has ${difference}, so it differs with and without Docker. Put the value in single quotes.`
      : [];
  });
}
