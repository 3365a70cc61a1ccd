import { InboxError } from '../errors.js';
import type { Client } from './connect.js';
import type { RegistryKeys } from './keys.js';

/** The version of everything that is stored. Raise it, with a migration, when old code could misread new data. */
const FORMAT = 1;

/** Two keep one Redis busy, and more would only make batches smaller. A cluster needs some on every node. */
const defaultPartitions = ({ isCluster }: Connection): number => (isCluster ? 8 : 2);

interface Connection {
  registry: RegistryKeys;
  isCluster: boolean;
  use<T>(work: (redis: Client) => Promise<T>): Promise<T>;
}

/** Marks an empty Redis as ours, refuses data that this version cannot read, and returns the partition count. */
export async function agreeOnFormat(db: Connection, wanted: number | undefined): Promise<number> {
  const key = db.registry.meta();
  const [format, partitions] = await db.use(async (redis) => {
    // Reads first, so that a Redis that is full can still be opened and drained.
    const stored = await redis.hmget(key, 'format', 'partitions');
    if (stored[0]) return stored;
    await redis.hsetnx(key, 'partitions', wanted ?? defaultPartitions(db));
    await redis.hsetnx(key, 'format', FORMAT);
    return redis.hmget(key, 'format', 'partitions');
  });

  if (format !== String(FORMAT)) {
    throw new InboxError(
      'unsupported_format',
      `The data in Redis has format ${format}, and this version of a2a-inbox reads format ${FORMAT}. Upgrade a2a-inbox.`,
    );
  }
  if (wanted !== undefined && wanted !== Number(partitions)) {
    throw new InboxError(
      'invalid_setting',
      `INBOX_PARTITIONS must be ${partitions} or unset: the data in Redis is spread over that many partitions`,
    );
  }
  return Number(partitions);
}
