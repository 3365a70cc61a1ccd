import { z } from 'zod';
import { InboxError } from './errors.js';
import { validate } from './validate.js';

export interface PageOptions {
  /** Up to 1,000. Default 100. */
  limit?: number;
  /** The `nextCursor` of the page before. */
  cursor?: string;
}

export interface Page<Item> {
  items: Item[];
  /** Null on the last page. A page may be short, even empty, and still have a next one. */
  nextCursor: string | null;
}

const DEFAULT_LIMIT = 100;

/** A page ends early once it holds this much content, so that no list can exhaust memory. */
export const MAX_PAGE_BYTES = 16 << 20;

export const pageFields = {
  limit: z.int().min(1).max(1000).optional(),
  cursor: z.string().max(16_384).optional(),
};

export const pageSchema = z.strictObject(pageFields);

export function limitOf(options: PageOptions): number {
  return options.limit ?? DEFAULT_LIMIT;
}

export function encodeCursor(position: unknown): string {
  return Buffer.from(JSON.stringify(position)).toString('base64url');
}

export function decodeCursor<T>(
  schema: z.ZodType<T>,
  cursor: string | undefined,
  field = 'cursor',
): T | undefined {
  if (!cursor) return undefined;
  try {
    return schema.parse(JSON.parse(Buffer.from(cursor, 'base64url').toString()));
  } catch {
    throw new InboxError('invalid_input', `${field}: is not one that this list gave out`);
  }
}

/** Pages a short list that is held in memory, in the order of `keyOf`. */
export function pageInMemory<T>(all: T[], keyOf: (item: T) => string, given: PageOptions): Page<T> {
  const options = validate(pageSchema, given);
  const after = decodeCursor(z.string(), options.cursor) ?? '';
  const rest = all.filter((item) => keyOf(item) > after).sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1));
  const items = rest.slice(0, limitOf(options));
  return { items, nextCursor: rest.length > items.length ? encodeCursor(keyOf(items.at(-1) as T)) : null };
}

/** Every item of a paged list, a page at a time. */
export async function* everyItem<T>(list: (cursor?: string) => Promise<Page<T>>): AsyncGenerator<T> {
  let cursor: string | undefined;
  do {
    const page = await list(cursor);
    yield* page.items;
    cursor = page.nextCursor ?? undefined;
  } while (cursor);
}
