import type { Store } from '../redis/store.js';
import type { Overview } from './types.js';

/** Large pushes are refused at 75%. */
const WARNING_SHARE = 0.6;

/** How full the fullest node is. 0 without a `maxmemory`. */
export async function memoryShare({ server }: Store): Promise<number> {
  const nodes = await server.memory();
  return Math.max(0, ...nodes.map(({ usedBytes, maxBytes = Infinity }) => usedBytes / maxBytes));
}

export async function memoryWarning(store: Store): Promise<string | undefined> {
  const share = await memoryShare(store);
  if (share < WARNING_SHARE) return undefined;
  return `Redis is at ${Math.floor(100 * share)}% of its maxmemory, and from 75% on pushes are refused. Raise maxmemory, lower INBOX_RETENTION_DAYS, or see that INBOX_ARCHIVE_URL is set and works.`;
}

export async function storageState(store: Store): Promise<Overview['storage']> {
  const [bytes, parked, ...warnings] = await Promise.all([
    store.counters.bytes(),
    store.archived.countParked(),
    memoryWarning(store),
    store.meta.get('archiveError'),
  ]);
  if (parked > 0)
    warnings.push(
      `Late news of ${parked} archived task${parked > 1 ? 's' : ''} is waiting for the archive, or for room in Redis.`,
    );
  return {
    liveBytes: bytes.live,
    packedBytes: bytes.packed,
    archivedBytes: bytes.archived,
    warnings: warnings.filter((warning) => warning !== undefined),
  };
}
