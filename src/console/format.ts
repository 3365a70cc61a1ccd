import type { Part } from '../protocol/model.js';

export const count = (value: number): string => value.toLocaleString('en');

export const plural = (value: number, noun: string, many = `${noun}s`): string =>
  `${count(value)} ${value === 1 ? noun : many}`;

export const sum = (values: number[]): number => values.reduce((total, each) => total + each, 0);

export const clip = (text: string, length: number): string =>
  text.length > length ? `${text.slice(0, length).toWellFormed()}…` : text;

/** A long id's two ends, since some ids differ only at the start and others only at the end. */
export const shortId = (id: string): string => (id.length > 20 ? `${id.slice(0, 8)}…${id.slice(-6)}` : id);

/** `input-required` as "Input required". */
export const sentence = (name: string): string =>
  name.charAt(0).toUpperCase() + name.slice(1).replaceAll('-', ' ');

export function bytes(value: number): string {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, value)) / 3));
  return `${Number((value / 1000 ** power).toFixed(1))} ${['B', 'kB', 'MB', 'GB'][power]}`;
}

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${Number((ms / 1000).toFixed(ms < 10_000 ? 1 : 0))} s`;
  if (ms < 3_600_000) return `${Math.floor(ms / 60_000)} min`;
  if (ms < 172_800_000) return `${Math.floor(ms / 3_600_000)} h`;
  return `${Math.floor(ms / 86_400_000)} days`;
}

const UNITS = { d: 86_400_000, h: 3_600_000, min: 60_000, s: 1000, ms: 1 };

/** For a setting, which must not be rounded: "1 h 30 min". */
export function period(ms: number): string {
  let rest = ms;
  const pieces = Object.entries(UNITS).map(([unit, size]) => {
    const amount = Math.floor(rest / size);
    rest %= size;
    return amount > 0 && `${amount} ${unit}`;
  });
  return pieces.filter(Boolean).join(' ') || '0 ms';
}

const AMOUNT_WITH_UNIT =
  /(\d*\.?\d+)\s*(ms|d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-z])/g;

/** Reads what `period` writes, and the like of "90m" or "2 days". */
export function parsePeriod(text: string): number | undefined {
  let ms = 0;
  const rest = text.toLowerCase().replace(AMOUNT_WITH_UNIT, (_, amount: string, unit: string) => {
    const name = unit === 'ms' ? unit : unit.charAt(0).replace('m', 'min');
    ms += Number(amount) * UNITS[name as keyof typeof UNITS];
    return '';
  });
  return rest.trim() === '' ? Math.round(ms) : undefined;
}

export function soon(at: string): string {
  const ms = Date.parse(at) - Date.now();
  return ms < 1000 ? 'now' : `in ${duration(ms)}`;
}

export function ago(at: string): string {
  const ms = Date.now() - Date.parse(at);
  return ms < 10_000 ? 'just now' : `${duration(ms)} ago`;
}

/** How long ago, to the second at the finest. */
export const age = (at: string): string =>
  duration(1000 * Math.max(1, Math.round((Date.now() - Date.parse(at)) / 1000)));

const formatter = (options: Intl.DateTimeFormatOptions): ((at: string) => string) => {
  const format = new Intl.DateTimeFormat(undefined, { hourCycle: 'h23', ...options });
  return (at) => format.format(new Date(at));
};

export const minuteOf = formatter({ timeStyle: 'short' });
export const secondOf = formatter({ timeStyle: 'medium' });
export const dayOf = formatter({ dateStyle: 'medium' });
export const momentOf = formatter({ dateStyle: 'medium', timeStyle: 'medium' });

/** The start of some content's text, for a title or a row. */
export function excerpt(content: { parts: Part[] } | undefined, length = 140): string {
  const texts = content?.parts.slice(0, length).map(({ text = '' }) => text.slice(0, length + 1));
  return clip(texts?.join(' ').trim() ?? '', length);
}
