import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { readEnvFile } from '../../../src/config/env-file.js';
import { DEFINITIONS, readSettings } from '../../../src/config/settings.js';
import { tempFolder } from '../../support/cleanup.js';
import { ROOT } from '../../support/processes.js';

const CLEAN = 'PORT=9000\nPUBLIC_URL=https://inbox.example.com/in\nLOG_LEVEL=warn\n';

function settingsFrom(content) {
  const path = `${tempFolder()}/.env`;
  writeFileSync(path, content);
  return readSettings({}, readEnvFile(path));
}

test.each([
  ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
  ['a byte-order mark', `\ufeff${CLEAN}`],
  ['UTF-16, as PowerShell writes it', Buffer.from(`\ufeff${CLEAN}`, 'utf16le')],
  ['a legacy code page', Buffer.from(`# Größe\n${CLEAN}`, 'latin1')],
  ['double quotes', CLEAN.replace(/=(.*)/g, '="$1"')],
  ['single quotes and spaces', CLEAN.replace(/=(.*)/g, " = ' $1 '  ")],
  ['export, comments and blank values', `${CLEAN.replace(/^(.+)$/gm, 'export $1 # why')}REDIS_URL=\n`],
  [
    'trailing slashes and capitals',
    CLEAN.replace('/in\n', '/in//\n').replace('warn', 'WARN').replace('https://inbox', 'HTTPS://Inbox'),
  ],
  ['no last line break', CLEAN.trimEnd()],
])('.env with %s reads like a clean one', (_, content) => {
  expect(settingsFrom(content)).toEqual(settingsFrom(CLEAN));
  expect(settingsFrom(content)).toMatchObject({
    port: 9000,
    publicUrl: 'https://inbox.example.com/in',
    logLevel: 'warn',
  });
});

test('a folder named .env is not a settings file', () => {
  const path = `${tempFolder()}/.env`;
  mkdirSync(path);
  expect(readEnvFile(path)).toEqual({});
});

test('quotes and spaces that a container runtime passes on are dropped', () => {
  expect(readSettings({}, { PORT: '"9000" ', NODE_ENV: 'production\r' })).toMatchObject({
    port: 9000,
    production: true,
  });
});

test.each([
  ['PORT', 'eighty', 'a whole number from 0 to 65535'],
  ['HOST', 'localhost:8080', 'a host name or an IP address'],
  ['PUBLIC_URL', 'no-scheme.example.com', 'an http:// or https:// URL'],
  ['REDIS_URL', 'http://:hunter2@redis', 'redis://'],
  ['INBOX_SECRET', 'hunter2', 'at least 32 characters'],
  ['INBOX_MAX_BODY_BYTES', '10MB', 'a whole number'],
  ['INBOX_RATE_LIMIT', '2,000', 'a whole number'],
  ['INBOX_RETENTION_DAYS', '-1', 'a number above 0'],
  ['LOG_LEVEL', 'loud', 'one of debug, info'],
])('a wrong %s is refused with what is allowed, and without its value', (name, value, allowed) => {
  const read = () => readSettings({}, { [name]: value });
  expect(read).toThrow(`${name} must be ${allowed}`);
  expect(read).not.toThrow(value);
});

test('options win over settings, and a wrong or unknown one is named', () => {
  expect(readSettings({ rateLimit: 0 }, { INBOX_RATE_LIMIT: '5' }).rateLimit).toBe(0);
  expect(() => readSettings({ retentionDays: 0 }, {})).toThrow('The option "retentionDays"');
  expect(() => readSettings({ redisUrl: 'redis://x' }, {})).toThrow('"redisUrl" is not an option');
});

test.each(['.env.example', 'docs/settings.md'])('%s names every setting', (file) => {
  const text = readFileSync(ROOT + file, 'utf8');
  expect(Object.values(DEFINITIONS).filter(({ name }) => !new RegExp(`\\b${name}\\b`).test(text))).toEqual(
    [],
  );
});
