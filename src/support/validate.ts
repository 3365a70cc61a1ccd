import { z } from 'zod';
import { InboxError, type ErrorCode } from './errors.js';
import { truncate } from './text.js';

/** Parses `value`, or throws an error that names the first wrong field, under `root`. */
export function validate<T>(
  schema: z.ZodType<T>,
  value: unknown,
  root = '',
  code: ErrorCode = 'invalid_input',
): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues as [z.core.$ZodIssue];
  const field = z.core.toDotPath(root ? [root, ...issue.path] : issue.path) || 'input';
  const cause = issue.code === 'invalid_key' ? (issue.issues[0] ?? issue) : issue;
  const problem = cause.message
    .replace(/^Invalid input: /, '')
    .replace(/^(expected \w+), received undefined$/, 'is missing ($1)');
  throw new InboxError(code, truncate(`${field}: ${problem}`, 400));
}

/** The name of an agent or a subscriber. It appears in URLs, keys and metric labels as it is. */
export const nameSchema = z
  .string()
  .regex(
    /^[A-Za-z0-9][\w.-]{0,63}$/,
    'must be 1 to 64 letters, digits, "_", "." or "-", and start with a letter or digit',
  );

export const MAX_ID_LENGTH = 512;

export const idSchema = z
  .string()
  .min(1, 'must not be empty')
  .max(MAX_ID_LENGTH, `must be at most ${MAX_ID_LENGTH} characters`);

export const httpUrlSchema = z
  .string()
  .trim()
  .max(2048)
  .refine((text) => /^https?:\/\/\S+$/i.test(text) && URL.canParse(text), {
    error: 'must be an http:// or https:// URL',
    abort: true,
  })
  .refine(
    (text) => !new URL(text).username && !new URL(text).password,
    'must not contain a user name or password',
  );

/** Up to about 24 days, the longest that a Node.js timer can wait. */
export const timeoutSchema = z
  .int()
  .min(1)
  .max(2 ** 31 - 1);

/** Up to ten years. */
export const periodSchema = z.int().min(1).max(315_360_000_000);

/** A `Date`, or an ISO 8601 date, or date and time with its zone. */
export const timeSchema = z.union(
  [z.iso.datetime({ offset: true }), z.iso.date(), z.date()],
  'must be a date, or a time with its zone, such as 2026-01-31T09:00:00Z',
);

export function msOf(time: string | Date | undefined): number | undefined {
  return time === undefined ? undefined : Math.max(0, new Date(time).getTime());
}

export function isLoopback(url: string): boolean {
  return /^(localhost|127(\.\d+){3}|\[::1\])$/.test(new URL(url).hostname);
}
