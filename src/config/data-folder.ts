import { randomBytes } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { InboxError } from '../support/errors.js';
import { uniqueId } from '../support/ids.js';
import { requireInProduction, type Settings } from './settings.js';

export function ensureDataFolder(dataDir: string): void {
  try {
    const created = mkdirSync(dataDir, { recursive: true, mode: 0o700 });
    // It holds secrets and lands in users' own projects.
    if (created) writeFileSync(join(dataDir, '.gitignore'), '*\n');
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new InboxError(
      'invalid_setting',
      `INBOX_DATA_DIR must be a writable folder; ${dataDir} gave ${code}`,
    );
  }
}

export const newSecret = (): string => randomBytes(32).toString('hex');

export const GENERATED_FILES = { secret: 'secret', apiToken: 'api-token' } as const;

export function readGenerated(settings: Settings, key: keyof typeof GENERATED_FILES): string | undefined {
  const path = join(settings.dataDir, GENERATED_FILES[key]);
  return existsSync(path) ? readFileSync(path, 'utf8').trim() : undefined;
}

/** The setting's value or, outside production, one that is generated once into the data folder. */
export function givenOrGenerated(settings: Settings, key: keyof typeof GENERATED_FILES): string {
  requireInProduction(settings, [key]);
  const given = settings[key];
  if (given !== undefined) return given;

  const path = join(settings.dataDir, GENERATED_FILES[key]);
  if (!existsSync(path)) {
    ensureDataFolder(settings.dataDir);
    const draft = `${path}.${uniqueId()}`;
    writeFileSync(draft, `${newSecret()}\n`, { mode: 0o600 });
    try {
      // Creating a hard link is atomic, so processes that start together agree on one value.
      linkSync(draft, path);
    } catch (error) {
      if (!existsSync(path)) throw error;
    } finally {
      rmSync(draft);
    }
  }
  return readGenerated(settings, key) as string;
}
