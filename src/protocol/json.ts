import { isUtf8 } from 'node:buffer';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { InboxError, type ErrorCode } from '../support/errors.js';
import { UNDECODABLE } from '../support/text.js';

export const MAX_DEPTH = 100;

export function isTooDeep(value: unknown, levelsLeft = MAX_DEPTH): boolean {
  if (typeof value !== 'object' || value === null) return false;
  if (levelsLeft === 0) return true;
  const children: unknown[] = Array.isArray(value) ? value : Object.values(value);
  return children.some((child) => isTooDeep(child, levelsLeft - 1));
}

export function jsonBytes(value: unknown): number {
  try {
    return isTooDeep(value) ? Infinity : Buffer.byteLength(JSON.stringify(value));
  } catch {
    // A cycle or a BigInt. The schema reports it.
    return Infinity;
  }
}

export const MUST_BE_JSON = `must be JSON, nested at most ${MAX_DEPTH} deep`;

/** Reads a body as JSON, whatever its content type says: some senders name none. Errors call it `name`. */
export function readJson(bytes: Buffer, code: ErrorCode, name = 'body'): unknown {
  const text = legacyHookDecode(bytes);
  if (text.includes(UNDECODABLE) && !isUtf8(bytes)) throw new InboxError(code, `${name}: is not valid UTF-8`);
  try {
    return JSON.parse(text);
  } catch (error) {
    if (text.trim() === '') throw new InboxError(code, `${name}: is empty, expected JSON`);
    // The engine's own message quotes the body, which must stay out of logs.
    const position = /at position \d+/.exec((error as Error).message)?.[0];
    throw new InboxError(code, `${name}: is not valid JSON${position ? ` ${position}` : ''}`);
  }
}
