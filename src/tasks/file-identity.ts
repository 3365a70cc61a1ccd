// The same file can come inline in one update and stored in the next. The rules must see that it is the same.
import { hash } from 'node:crypto';
import { sizeOf } from '../protocol/files.js';
import type { Part } from '../protocol/model.js';

/** A file's part in one form, for comparing. Any other part, and an inline one under `minBytes`, is returned as it is. */
export function byContent(part: Part, minBytes: number): Part {
  if (!part.stored && (part.raw === undefined || sizeOf(part) < minBytes)) return part;
  const sha256 = part.stored?.sha256 ?? hash('sha256', Buffer.from(part.raw as string, 'base64'));
  return { ...part, raw: undefined, stored: { size: sizeOf(part), sha256 } };
}
