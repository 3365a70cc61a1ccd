import { TIMINGS } from '../../scheduling/timings.js';
import { InboxError } from '../../support/errors.js';
import { uniqueId } from '../../support/ids.js';
import type { Database, Guard } from './database.js';

/** The version of everything that is stored. Raise it, with a migration, when old code could misread new data. */
export const FORMAT = 3;

/** Two keep one Redis busy, and more would only make batches smaller. A cluster needs some on every node. */
const defaultPartitions = ({ connection }: Database): number =>
  connection.address.topology === 'cluster' ? 8 : 2;

/** The data cannot be upgraded yet. */
export class OldProcessesError extends InboxError {
  constructor(ids: string[]) {
    super(
      'redis_unavailable',
      `The data in Redis is upgraded once the previous version's workers, API and subscribers have stopped. Still running: ${ids.join(', ')}`,
    );
  }
}

/** An old ingest may go on: it only queues pushes, and its jobs are converted as they are read. */
async function requireOldReadersStopped(db: Database): Promise<void> {
  const stored = await db.use((redis) => redis.hvals(db.registry.processes()));
  const running = stored
    .map((json) => JSON.parse(json) as { id: string; roles: string[]; seenAt: string; format?: number })
    .filter(({ format = 0, roles }) => format < FORMAT && roles.some((role) => role !== 'ingest'))
    .filter(({ seenAt }) => db.now() - Date.parse(seenAt) < TIMINGS.process.goneMs);
  if (running.length > 0) throw new OldProcessesError(running.map(({ id }) => id));
}

/**
 * Marks an empty Redis as ours, and refuses newer data. Older data gets the present number at once, which keeps older
 * processes from starting, and is marked as `migratingFrom` until `src/migrations` has converted it.
 */
export async function agreeOnFormat(
  db: Database,
  wanted: number | undefined,
): Promise<{ partitions: number; epoch: string; isMigrating: boolean }> {
  const key = db.registry.meta();
  for (;;) {
    const [format = null, partitions, epoch, migratingFrom] = await db.use((redis) =>
      redis.hmget(key, 'format', 'partitions', 'epoch', 'migratingFrom'),
    );
    const isOlder = Number(format) > 0 && Number(format) < FORMAT;
    if (format !== null && !isOlder && format !== String(FORMAT)) {
      throw new InboxError(
        'unsupported_format',
        `The data in Redis has format ${format}, and this version of a2a-inbox reads format ${FORMAT}. Upgrade a2a-inbox.`,
      );
    }
    if (partitions && wanted !== undefined && wanted !== Number(partitions)) {
      throw new InboxError(
        'invalid_setting',
        `INBOX_PARTITIONS must be ${partitions} or unset: the data in Redis is spread over that many partitions`,
      );
    }
    if (format === String(FORMAT) && epoch)
      return { partitions: Number(partitions), epoch, isMigrating: Boolean(migratingFrom) };

    if (isOlder) await requireOldReadersStopped(db);
    const fields = {
      format: FORMAT,
      partitions: partitions ?? wanted ?? defaultPartitions(db),
      // The archive's objects are named after the epoch, so an upgrade keeps it.
      epoch: epoch ?? uniqueId(),
      ...(isOlder && { migratingFrom: Number(format) }),
    };
    const guards: Guard[] = [
      [key, 'epoch', epoch ?? null],
      [key, 'format', format],
    ];
    // A Redis that is full must still be opened, so that it can be drained.
    await db.writeEvenIfFull(db.registry, [['HSET', key, ...Object.entries(fields).flat()]], guards);
  }
}
