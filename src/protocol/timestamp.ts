import { isObject } from '../support/objects.js';
import { isoTime } from '../support/text.js';

const DATE_TIME = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:[.,](\d+))?\s?(Z|[+-]\d\d(?::?\d\d)?)?$/i;
const YEAR_10000 = 253_402_300_800_000;

function format(ms: number, fraction: string): string | undefined {
  // A zero time is how Go and protobuf spell "not set".
  if (!(ms > 0 && ms < YEAR_10000)) return undefined;
  return `${isoTime(ms).slice(0, 19)}${fraction && `.${fraction.slice(0, 9)}`}Z`;
}

/**
 * A timestamp in UTC with its precision kept; one with no offset is taken as UTC.
 * An unreadable one counts as absent, since refusing the push would lose its content.
 */
export function readTimestamp(value: unknown): string | undefined {
  if (typeof value === 'number') {
    const ms = Math.round(value < 1e11 ? value * 1000 : value);
    return format(ms, String(ms % 1000).padStart(3, '0'));
  }
  if (isObject(value)) {
    const { seconds, nanos = 0 } = value;
    if (typeof seconds === 'object' || typeof nanos !== 'number' || !/^\d{1,9}$/.test(String(nanos)))
      return undefined;
    return format(Number(seconds) * 1000, String(nanos).padStart(9, '0'));
  }
  const match = typeof value === 'string' ? DATE_TIME.exec(value.trim()) : null;
  if (!match) return undefined;
  const [, date, time, fraction = '', offset = 'Z'] = match;
  const zone =
    offset.length === 1 ? 'Z' : `${offset.slice(0, 3)}:${offset.length > 3 ? offset.slice(-2) : '00'}`;
  return format(Date.parse(`${date}T${time}${zone}`), fraction);
}

/** A form of a read timestamp that compares as text, to the nanosecond. */
export function comparableTime(timestamp: string | undefined): string | undefined {
  return timestamp && timestamp.slice(0, 19) + timestamp.slice(20, -1).padEnd(9, '0');
}
