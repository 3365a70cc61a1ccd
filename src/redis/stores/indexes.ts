import { z } from 'zod';
import { sum } from '../../support/objects.js';
import type { Database } from '../connection/database.js';
import { Args } from '../connection/scripts.js';

export const entrySchema = z.string().regex(/^\d{13}:/);

/** Sorts by time as text, so that an index can be paged from any entry. */
export function indexEntry(at: number, id: string): string {
  return `${String(at).padStart(13, '0')}:${id}`;
}

export function idInEntry(entry: string): string {
  return entry.slice(14);
}

export async function total(db: Database, sets: string[]): Promise<number> {
  return sum(await db.use((redis) => Promise.all(sets.map((set) => redis.zcard(set)))));
}

/** For each group of sorted sets in one slot, how many entries are in them all. All are counted at one instant. */
export function countCommon(db: Database, keys: { base: string }, groups: string[][]): Promise<number[]> {
  const args = new Args();
  for (const sets of groups) args.list(sets);
  return db.script('count', keys, args);
}

/** The newest `count` entries before `before`, across sorted sets whose entries sort by time. */
export async function newestEntries(
  db: Database,
  sets: string[],
  before: string | undefined,
  count: number,
): Promise<string[]> {
  const from = before === undefined ? '+' : `(${before}`;
  const pages = await db.use((redis) =>
    Promise.all(sets.map((set) => redis.zrevrangebylex(set, from, '-', 'LIMIT', 0, count))),
  );
  return pages.flat().sort().reverse().slice(0, count);
}
