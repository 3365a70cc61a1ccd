import { statSync } from 'node:fs';
import { LONG_FREEZE_MS } from './faults.js';
import type { Fleet } from './fleet.js';
import type { Span } from './ledger.js';

const DAY_MS = 86_400_000;

/** The last four parts of an object's path. */
const nameOf = (path: string): string => path.split('/').slice(-4).join('/');

/**
 * Each ended task has one object, and each stored file has one. The faults have left no other, but for those that late
 * pushes replaced, and those that a failover made Redis forget, which the daily listing finds.
 */
export async function archiveProblems(
  { inbox, redis: { client }, archive }: Fleet,
  failovers: Span[],
): Promise<string[]> {
  const { packedBytes } = (await inbox.overview()).storage;
  if (packedBytes > 0) return [`${packedBytes} bytes of packs never went to the archive`];
  const [inUse, replaced]: [string[], string[]] = [[], []];
  for (const key of await client.keys('*}:objects')) {
    const unfinished = await client.zcount(key, '-inf', Date.now() + DAY_MS);
    if (unfinished > 0) return [`${unfinished} unfinished objects of ${key} were never deleted`];
    inUse.push(...(await client.zrangebyscore(key, '+inf', '+inf')));
    replaced.push(...(await client.zrangebyscore(key, '-inf', '(+inf')));
  }
  const { completed, failed, canceled } = (await inbox.counts()).tasks;
  let wanted = completed + failed + canceled;
  for (const key of await client.keys('*}:files:*')) wanted += await client.hlen(key);
  if (inUse.length !== wanted)
    return [`The archive has ${inUse.length} objects for ${wanted} ended tasks and files`];

  const paths = new Map<string, string>(archive.objects().map((path: string) => [nameOf(path), path]));
  const absent = [...inUse, ...replaced].filter((name) => !paths.delete(name));
  const isForgotten = (path: string): boolean => {
    const { mtimeMs } = statSync(path);
    // A process may have been frozen between listing an object and writing it.
    return failovers.some(({ from, to }) => from <= mtimeMs && mtimeMs <= to + LONG_FREEZE_MS);
  };
  return [
    ...absent.map((name) => `The archive lacks ${name}`),
    ...[...paths].filter(([, path]) => !isForgotten(path)).map(([name]) => `The archive has a stray ${name}`),
  ];
}
