import type { Database } from '../connection/database.js';

/** The most that one round trip to Redis should carry. */
export const PIECE_BYTES = 1 << 20;

/** Reads a list in pieces. Unless the list is known to be small, they start short and grow while its entries are small. */
export async function* readList(
  db: Database,
  key: string,
  { from = 0, limit = Infinity, isSmall = false } = {},
): AsyncGenerator<string[]> {
  for (let [length, bytes] = [0, 0]; length < limit;) {
    const fitting = Math.max(Math.ceil((PIECE_BYTES * length) / Math.max(bytes, 1)), 1);
    const count = Math.min(isSmall ? PIECE_BYTES : Math.min(fitting, 4 * length + 2), limit - length);
    const start = from + length;
    const piece = await db.use((redis) => redis.lrange(key, start, start + count - 1));
    yield piece;
    if (piece.length < count) return;
    length += count;
    bytes += sizeOf(piece);
  }
}

export const sizeOf = (entries: string[]): number => entries.reduce((sum, { length }) => sum + length, 0);

/** Splits entries into pieces that one command can write. */
export function* inPieces(entries: string[]): Generator<string[]> {
  let [from, bytes] = [0, 0];
  for (const [index, { length }] of entries.entries()) {
    bytes += length;
    if (bytes < PIECE_BYTES && index - from < 999 && index < entries.length - 1) continue;
    yield entries.slice(from, index + 1);
    [from, bytes] = [index + 1, 0];
  }
}
