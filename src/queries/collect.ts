import type { IndexPage } from '../redis/stores/subjects/task-index.js';

/** How many entries one page may examine. The page is then short, and its cursor goes on from there. */
const MAX_EXAMINED = 5000;
const MAX_STRETCH = 1000;

/** Fills a page from a list that must be filtered as it is read. `read` examines up to `count` entries after `from`. */
export async function collect(
  limit: number,
  from: string | undefined,
  read: (count: number, from: string | undefined) => Promise<IndexPage>,
): Promise<IndexPage> {
  const entries: string[] = [];
  let next = from;
  for (
    let [examined, count] = [0, limit];
    examined < MAX_EXAMINED;
    count = Math.min(4 * count, MAX_STRETCH)
  ) {
    const stretch = await read(count, next);
    entries.push(...stretch.entries);
    next = stretch.next;
    if (entries.length > limit) return { entries: entries.slice(0, limit), next: entries[limit - 1] };
    if (next === undefined || entries.length === limit) break;
    examined += count;
  }
  return { entries, next };
}
