import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { z } from 'zod';
import { InboxError } from '../support/errors.js';
import { httpUrlSchema } from '../support/validate.js';
import { hostOnlyAddresses } from './compose.js';
import { readEnvFile, undecodable, type Environment } from './env-file.js';
import type { InboxOptions } from './options.js';
import { parseRedisUrl, REDIS_URL_FORMS } from './redis-url.js';

interface Definition<T> {
  name: string;
  schema: z.ZodType<T>;
  allowed: string;
}

function define<T>(name: string, schema: z.ZodType<T>, allowed: string): Definition<T> {
  return { name, schema, allowed };
}

const digits = (value: unknown): unknown =>
  typeof value === 'string' && /^\d*\.?\d+$/.test(value) ? Number(value) : value;

function wholeNumber(name: string, min: number, max: number): Definition<number> {
  const schema = z.preprocess(digits, z.int().min(min).max(max));
  return define(name, schema, `a whole number from ${min} to ${max}`);
}

const secret = (name: string): Definition<string> =>
  define(name, z.string().min(32), 'at least 32 characters long');

const token = (name: string): Definition<string> =>
  define(name, z.string().regex(/^[!-~]+$/), 'printable ASCII without spaces');

const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const;

export const DEFINITIONS = {
  redis: define('REDIS_URL', z.string().refine(parseRedisUrl), REDIS_URL_FORMS),
  redisCaFile: define('REDIS_CA_FILE', z.string(), 'the path of a PEM file'),
  redisSentinelPassword: define('REDIS_SENTINEL_PASSWORD', z.string(), 'text'),
  replicaWaitMs: wholeNumber('INBOX_REPLICA_WAIT_MS', 0, 5000),
  keyPrefix: define(
    'INBOX_KEY_PREFIX',
    z.string().regex(/^[\w.-]{1,64}$/),
    '1 to 64 letters, digits, "_", "." or "-"',
  ),
  partitions: wholeNumber('INBOX_PARTITIONS', 1, 64),
  dataDir: define('INBOX_DATA_DIR', z.string(), 'the path of a folder'),
  port: wholeNumber('PORT', 0, 65_535),
  host: define('HOST', z.union([z.ipv6(), z.hostname()]), 'a host name or an IP address, without a port'),
  publicUrl: define(
    'PUBLIC_URL',
    httpUrlSchema
      .refine((url) => !/[?#]/.test(url))
      .transform((url) => new URL(url).href.replace(/\/+$/, '')),
    'an http:// or https:// URL without a query, such as https://inbox.example.com',
  ),
  apiToken: token('INBOX_API_TOKEN'),
  metricsToken: token('INBOX_METRICS_TOKEN'),
  secret: secret('INBOX_SECRET'),
  previousSecret: secret('INBOX_PREVIOUS_SECRET'),
  maxBodyBytes: wholeNumber('INBOX_MAX_BODY_BYTES', 1, 128 << 20),
  maxResultBytes: wholeNumber('INBOX_MAX_RESULT_BYTES', 1, 256 << 20),
  rateLimit: wholeNumber('INBOX_RATE_LIMIT', 0, 1_000_000_000),
  retentionDays: define(
    'INBOX_RETENTION_DAYS',
    z.preprocess(digits, z.number().positive().max(36_500)),
    'a number above 0 and up to 36500, such as 30 or 0.5',
  ),
  agentTimeoutMs: wholeNumber('INBOX_AGENT_TIMEOUT_MS', 1, 300_000),
  answerTimeoutMs: wholeNumber('INBOX_ANSWER_TIMEOUT_MS', 1, 86_400_000),
  maxStreams: wholeNumber('INBOX_MAX_STREAMS', 0, 100_000),
  packAfterMs: wholeNumber('INBOX_PACK_AFTER_MS', 0, Number.MAX_SAFE_INTEGER),
  archiveUrl: define(
    'INBOX_ARCHIVE_URL',
    z.string().regex(/^(file:\/\/\/|s3:\/\/[\w.-]+(\/|$))([^%?#]|%[\da-f]{2})*$/i),
    'file:///an/absolute/folder or s3://bucket/prefix',
  ),
  proxyUrl: define(
    'INBOX_PROXY_URL',
    z.string().refine((url) => /^https?:\/\//i.test(url) && URL.canParse(url)),
    'an http:// or https:// URL, such as http://user:password@proxy.example.com:3128',
  ),
  hooksFile: define('INBOX_HOOKS_FILE', z.string(), 'the path of a handlers file'),
  logLevel: define(
    'LOG_LEVEL',
    z.string().toLowerCase().pipe(z.enum(LOG_LEVELS)),
    `one of ${LOG_LEVELS.join(', ')}`,
  ),
};

export type SettingKey = keyof typeof DEFINITIONS;
type Given = { [Key in SettingKey]?: z.output<(typeof DEFINITIONS)[Key]['schema']> };

const DEFAULTS = {
  replicaWaitMs: 1000,
  keyPrefix: 'a2a',
  dataDir: '.a2a-inbox',
  port: 8080,
  host: '127.0.0.1',
  maxBodyBytes: 10 << 20,
  maxResultBytes: 128 << 20,
  rateLimit: 2000,
  retentionDays: 30,
  agentTimeoutMs: 30_000,
  answerTimeoutMs: 900_000,
  maxStreams: 2000,
  packAfterMs: 60_000,
  logLevel: 'info',
} satisfies Given;

export type Settings = Given &
  Required<Pick<Given, keyof typeof DEFAULTS>> & {
    /** In production nothing is generated or embedded. */
    production: boolean;
    retentionMs: number;
    /** The archive is the default one, in the data folder beside the embedded Redis. */
    isArchiveEmbedded: boolean;
    noProxy?: string;
    /** The `AWS_*` settings, for an archive on S3. */
    aws: Environment;
  };

/** `docker run --env-file` passes quotes and trailing spaces on as part of the value. */
function cleaned(value: string | undefined): string | undefined {
  return (
    value
      ?.trim()
      .replace(/^(["'])(.*)\1$/s, '$2')
      .trim() || undefined
  );
}

/** Options win over the environment, and the environment over `.env`. */
export function readSettings(
  options: InboxOptions = {},
  env: Environment = { ...readEnvFile(), ...process.env },
): Settings {
  const given: Record<string, unknown> = {};
  const problems = Object.keys(options)
    .filter((key) => !(key in DEFINITIONS) && !['logger', 'verify', 'authorize'].includes(key))
    .map((key) => `"${key}" is not an option of createInbox`);

  for (const [key, { name, schema, allowed }] of Object.entries<Definition<unknown>>(DEFINITIONS)) {
    const option = options[key as keyof InboxOptions];
    const value = option ?? cleaned(env[name]);
    if (value === undefined) continue;
    if (option === undefined) problems.push(...undecodable({ [name]: env[name] }));
    const result = schema.safeParse(value);
    if (result.success) given[key] = result.data;
    // The value is not shown: it may be a secret that landed in the wrong place.
    else problems.push(`${option === undefined ? name : `The option "${key}" (${name})`} must be ${allowed}`);
  }
  problems.push(...hostOnlyAddresses(given, env));
  if (problems.length > 0) throw new InboxError('invalid_setting', problems.join('\n'));

  const settings = { ...DEFAULTS, ...(given as Given) };
  const isArchiveEmbedded = settings.redis === undefined && settings.archiveUrl === undefined;
  return {
    ...settings,
    ...(isArchiveEmbedded && { archiveUrl: pathToFileURL(resolve(settings.dataDir, 'archive')).href }),
    isArchiveEmbedded,
    dataDir: resolve(settings.dataDir),
    production: cleaned(env.NODE_ENV) === 'production',
    noProxy: cleaned(env.NO_PROXY ?? env.no_proxy),
    aws: Object.fromEntries(
      Object.keys(env).flatMap((name) =>
        name.startsWith('AWS_') && cleaned(env[name]) ? [[name, cleaned(env[name])]] : [],
      ),
    ),
    retentionMs: Math.ceil(settings.retentionDays * 86_400_000),
  };
}

/** Throws in production if any of these is unset, naming them all. */
export function requireInProduction(settings: Settings, keys: SettingKey[]): void {
  const missing = keys.filter((key) => settings.production && settings[key] === undefined);
  const problems = missing.map(
    (key) =>
      `${DEFINITIONS[key].name} is required when NODE_ENV=production; it must be ${DEFINITIONS[key].allowed}`,
  );
  if (problems.length > 0) throw new InboxError('invalid_setting', problems.join('\n'));
}

/** Where a process that listens on `host` is reached from its own machine. */
export function localUrl(host: string, port: number): string {
  const name = host === '0.0.0.0' || host === '::' ? '127.0.0.1' : host;
  return `http://${name.includes(':') ? `[${name}]` : name}:${port}`;
}
