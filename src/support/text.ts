import { isUtf8 } from 'node:buffer';

export function messageOf(error: unknown): string {
  if (typeof error === 'string') return error;
  const { message, code } = (error ?? {}) as { message?: unknown; code?: unknown };
  if (typeof message === 'string' && message !== '') return message;
  return typeof code === 'string' ? code : 'an error without a message';
}

export function truncate(text: string, max: number): string {
  return text.length > max ? `${text.slice(0, max - 1)}…` : text;
}

// Control characters, line separators, and the marks that reverse the direction of text.
const UNPRINTABLE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

const escapeUnit = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** One line that cannot move a terminal's cursor or forge another line. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (unit) => (unit === '\n' ? '\\n' : escapeUnit(unit)));
}

/** The same JSON, with the control characters that `JSON.stringify` lets through escaped too. */
export function printableJson(json: string): string {
  return json.replace(UNPRINTABLE, (unit) => (unit === '\n' ? unit : escapeUnit(unit)));
}

/** Reads UTF-8, or UTF-16 with a byte-order mark, as Windows tools save it. Throws on other bytes. */
export function decodeText(bytes: Buffer): string {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return new TextDecoder('utf-16le').decode(bytes);
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return new TextDecoder('utf-16be').decode(bytes);
  if (!isUtf8(bytes)) throw new TypeError('The bytes are not UTF-8');
  const hasMark = bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf;
  return bytes.toString('utf8', hasMark ? 3 : 0);
}

let lastMinute = { minute: NaN, text: '' };

export function isoTime(ms: number): string;
export function isoTime(ms: number | undefined): string | undefined;
export function isoTime(ms: number | undefined): string | undefined {
  if (ms === undefined) return undefined;
  // Formatting a date is slow, and nearly every time falls in the same minute as the last.
  const minute = Math.floor(ms / 60_000);
  if (minute !== lastMinute.minute) lastMinute = { minute, text: new Date(ms).toISOString().slice(0, -7) };
  const within = String(Math.floor(ms - minute * 60_000)).padStart(5, '0');
  return `${lastMinute.text}${within.slice(0, 2)}.${within.slice(2)}Z`;
}
