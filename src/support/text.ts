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

/** What a decoder puts in place of bytes that are not text. */
export const UNDECODABLE = '\ufffd';

/** `toISOString` is slow, and a busy process asks for many times in the same second. */
let lastSecond = { start: NaN, text: '' };

export function isoTime(ms: number): string;
export function isoTime(ms: number | undefined): string | undefined;
export function isoTime(ms: number | undefined): string | undefined {
  if (ms === undefined) return undefined;
  const whole = Math.trunc(ms);
  const start = Math.floor(whole / 1000) * 1000;
  if (start !== lastSecond.start) lastSecond = { start, text: new Date(start).toISOString().slice(0, -4) };
  return `${lastSecond.text}${String(whole - start).padStart(3, '0')}Z`;
}

/** Like `encodeURIComponent`, which throws for half a surrogate pair. */
export const percentEncoded = (text: string): string =>
  encodeURIComponent(text.replace(/\p{Cs}/gu, UNDECODABLE));

export function oneLine(text: string): string {
  return text.replace(/\s+/g, ' ').trim();
}

/** A query may hold a key, so it stays out of messages. */
export function withoutQuery({ origin, pathname }: URL): string {
  return origin + pathname;
}
