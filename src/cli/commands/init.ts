import { chmodSync, existsSync, statSync, writeFileSync } from 'node:fs';
import type { Command } from 'commander';
import { newSecret } from '../../config/data-folder.js';
import { ambiguous, readEnvFile, readEnvText, undecodable } from '../../config/env-file.js';
import { readSettings } from '../../config/settings.js';
import { InboxError } from '../../support/errors.js';
import { note, print } from '../output.js';

const FILE = '.env';
const HANDLERS = 'handlers.ts';

function readLines(): string[] {
  const text = readEnvText(FILE).trimEnd();
  return text === '' ? [] : text.split(/\r?\n/);
}

/** Fills in each name's blank line, or adds one. */
function fillIn(values: [name: string, value: string | undefined][]): void {
  const lines = readLines();
  for (const [name, value] of values) {
    const blank = lines.findLastIndex((line) => line.trimStart().startsWith(`${name}=`));
    lines[blank < 0 ? lines.length : blank] = `${name}=${value}`;
  }
  // A copy of .env.example is readable by all.
  if (existsSync(FILE)) chmodSync(FILE, 0o600);
  writeFileSync(FILE, `${lines.join('\n')}\n`, { mode: 0o600 });
}

/** Compose mounts this file as it is, into services that run as another user. A strict umask would keep it from them. */
function shareSampleHandlers(): void {
  const mode = existsSync('docker-compose.yml')
    ? statSync(HANDLERS, { throwIfNoEntry: false })?.mode
    : undefined;
  if (mode === undefined || mode & 0o004) return;
  chmodSync(HANDLERS, mode | 0o044);
  print(`Made ${HANDLERS} readable for all, since the services run as another user.`);
}

function init(publicUrl: string | undefined): void {
  for (const warning of ambiguous(FILE)) note(warning);
  shareSampleHandlers();
  const fresh = {
    PUBLIC_URL: readSettings({}, { PUBLIC_URL: publicUrl ?? 'http://127.0.0.1:8080' }).publicUrl,
    INBOX_API_TOKEN: newSecret(),
    INBOX_METRICS_TOKEN: newSecret(),
    INBOX_SECRET: newSecret(),
  };
  const present = readEnvFile(FILE);
  const missing = Object.entries(fresh).filter(([name]) => !present[name]);
  if (publicUrl !== undefined && present.PUBLIC_URL)
    print(`PUBLIC_URL is already set in ${FILE}; change it there.`);
  if (missing.length === 0) return print(`${FILE} already has its secrets. Nothing was changed.`);

  // Writing the file again would lose those characters.
  const [problem] = undecodable(present);
  if (problem) throw new InboxError('invalid_setting', problem);

  try {
    fillIn(missing);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new InboxError('invalid_setting', `${FILE}: cannot be written (${code})`);
  }
  print(
    `Wrote ${missing.map(([name]) => name).join(', ')} to ${FILE}. Keep it out of version control, and back it up.`,
  );
}

export function addInit(program: Command): void {
  program
    .command('init')
    .description('write .env with fresh secrets; values that it already has are kept')
    .argument('[public-url]', 'where agents will reach the inbox')
    .action(init);
}
