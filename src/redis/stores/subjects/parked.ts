import type { Arrival } from '../../../tasks/arrival.js';
import type { Database } from '../../connection/database.js';

/** The subjects that have arrivals which wait until they are unpacked. */
export async function subjectsWithParked(db: Database): Promise<string[]> {
  const lists = await db.use((redis) =>
    Promise.all(db.partitions.map((keys) => redis.zrange(keys.recalls(), 0, '-1'))),
  );
  return lists.flat();
}

/** Replaces each parked arrival for which `replace` gives another. The others keep their places. */
export async function replaceParked(
  db: Database,
  subject: string,
  replace: (arrival: Arrival) => Promise<Arrival | undefined>,
): Promise<void> {
  const keys = db.partitionFor(subject);
  const list = keys.parked(subject);
  for (const json of await db.use((redis) => redis.lrange(list, 0, -1))) {
    const next = await replace(JSON.parse(json) as Arrival);
    if (!next) continue;
    // By value and not by index, since a worker may take some meanwhile.
    await db.write(keys, [
      // This removes nothing. A full Redis runs a script only if it begins with a removal.
      ['LREM', list, 1, ''],
      ['LINSERT', list, 'BEFORE', json, JSON.stringify(next)],
      ['LREM', list, 1, json],
    ]);
  }
}
