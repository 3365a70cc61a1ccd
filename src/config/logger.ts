import { pino } from 'pino';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import { messageOf, printable, printableJson } from '../support/text.js';
import type { Logger } from './options.js';
import type { Settings } from './settings.js';

function forPeople(line: string): string {
  const { level, time, msg, ...fields } = JSON.parse(line) as Record<string, unknown>;
  const details = Object.entries(fields).map(
    ([name, value]) =>
      `${name}=${typeof value === 'string' && !/\s/.test(value) ? value : JSON.stringify(value)}`,
  );
  const clock = new Date(String(time)).toTimeString().slice(0, 8);
  return `${printable([clock, String(level).padEnd(5), String(msg), ...details].join('  '))}\n`;
}

/** JSON lines, or plain ones on a terminal. Either way, an agent's text cannot break out of its line. */
export function createLogger(level: Settings['logLevel'], out: NodeJS.WriteStream = process.stdout): Logger {
  const format = out.isTTY ? forPeople : printableJson;
  return pino(
    {
      level,
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (name) => ({ level: name }) },
    },
    { write: (line) => void out.write(format(line)) },
  );
}

export const stackOf = (error: unknown): string | undefined => (error as Error | undefined)?.stack;

const isForeseen = (error: unknown): boolean =>
  typeof error === 'string' || (error instanceof InboxError && error.code !== 'internal');

/** What a log line says of an error. One that the inbox did not foresee comes with its stack. */
export function errorFields(error: unknown): { error: string; stack?: string } {
  const stack = isForeseen(error) ? undefined : stackOf(error);
  return stack === undefined ? { error: messageOf(error) } : { error: messageOf(error), stack };
}

/** Reports a fault that may repeat many times a second, at most once in ten seconds. An outage hides no unforeseen error. */
export function faultReporter(log: Logger, message: string, fields: object = {}): (error: unknown) => void {
  const reportedAt = { foreseen: -Infinity, unforeseen: -Infinity };
  return (error) => {
    const kind = isForeseen(error) ? 'foreseen' : 'unforeseen';
    if (performance.now() - reportedAt[kind] < TIMINGS.runner.logFaultMs) return;
    reportedAt[kind] = performance.now();
    log.error({ ...fields, ...errorFields(error) }, message);
  };
}
