import { readFileSync } from 'node:fs';
import { parse } from 'dotenv';
import { InboxError } from '../support/errors.js';
import { decodeText } from '../support/text.js';

export type Environment = Record<string, string | undefined>;

function readBytes(path: string): Buffer | undefined {
  try {
    return readFileSync(path);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    // Python projects often name their virtual environment's folder `.env`.
    if (code === 'ENOENT' || code === 'EISDIR') return undefined;
    throw new InboxError('invalid_setting', `${path}: cannot be read (${code})`);
  }
}

/** The settings in a `.env` file, however an editor saved it. None if there is no such file. */
export function readEnvFile(path = '.env'): Environment {
  const bytes = readBytes(path);
  if (!bytes) return {};
  try {
    return parse(decodeText(bytes));
  } catch {
    // A legacy code page, most likely in a comment.
    return parse(bytes.toString('latin1'));
  }
}
