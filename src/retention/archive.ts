import type { PartitionKeys } from '../redis/connection/keys.js';
import { isPassing } from '../redis/connection/outage.js';
import type { Runtime } from '../runtime.js';
import { chore, type DueWork } from '../scheduling/due-work.js';
import { TIMINGS } from '../scheduling/timings.js';
import type { InboxError } from '../support/errors.js';
import { fileBytesOf } from '../support/file-bytes.js';
import { messageOf } from '../support/text.js';

/** Each may hold a whole pack in memory. */
const AT_ONCE = 8;

const failure = 'Cannot use the archive; tasks stay in Redis meanwhile';

/** Keeps on record, for the overview, what the last call to the archive ran into. `use` resolves to false if it proves nothing. */
async function notingFault({ store: { meta } }: Runtime, use: () => Promise<boolean | void>): Promise<void> {
  try {
    if ((await use()) !== false && (await meta.get('archiveError')))
      await meta.set('archiveError', undefined);
  } catch (error) {
    if ((error as InboxError).code === 'archive_unavailable')
      await meta.set('archiveError', messageOf(error));
    throw error;
  }
}

async function archiveTask({ store }: Runtime, subject: string): Promise<boolean> {
  const stored = await store.subjects.read(subject);
  const pack = stored.place === 'packed' && (await store.packs.bytes(stored));
  if (pack) await store.archived.store(stored, pack);
  return Boolean(pack);
}

/** Moves the files that Redis took while the archive could not. Resolves to whether there were any. */
async function archiveFiles({ store: { files } }: Runtime, subject: string): Promise<boolean> {
  const waiting = (await files.all(subject)).filter(({ object }) => object === '');
  for (const file of waiting) {
    const bytes = await files.bytesInRedis(subject, file.sha256);
    if (bytes) await files.putInArchive(subject, fileBytesOf(bytes), file);
  }
  return waiting.length > 0;
}

/** Finds the objects that Redis has forgotten. They are kept for as long as their tasks would have been. */
async function findForgotten({ store, settings }: Runtime, signal: AbortSignal): Promise<void> {
  await store.archived.ownership.require();
  const faults: unknown[] = [];
  for (const keys of store.db.partitions) {
    // One bad folder must not hold up the rest.
    await store.archived
      .findForgotten(keys, store.db.now() - settings.retentionMs, signal)
      .catch((error: unknown) => (isPassing(error) ? Promise.reject(error) : faults.push(error)));
  }
  if (faults.length > 0) throw faults[0];
}

/** Without the setting, an erased task may still have left an object that someone must be told of. */
export async function reportMissingArchive(runtime: Runtime): Promise<void> {
  const { archived } = runtime.store;
  if (runtime.settings.archiveUrl === undefined && (await archived.hasWork('objects')))
    await notingFault(runtime, () => archived.ownership.require());
}

/** Moves packs and files to the archive, deletes the objects that no task needs, and keeps the archive's marker fresh. */
export function archiveWork(runtime: Runtime): DueWork[] {
  const { settings } = runtime;
  const { db, archived } = runtime.store;
  if (settings.archiveUrl === undefined) return [];
  const deleting: DueWork = {
    name: 'archive-delete',
    failure,
    sets: db.partitions.map((slot) => ({ slot, key: slot.objects() })),
    concurrency: AT_ONCE,
    run: (name, { set }) => notingFault(runtime, () => archived.delete(set.slot as PartitionKeys, name)),
  };
  const putting: DueWork = {
    name: 'archive-put',
    failure,
    sets: db.partitions.map((slot) => ({ slot, key: slot.packed() })),
    concurrency: AT_ONCE,
    run: (subject) => notingFault(runtime, () => archiveTask(runtime, subject)),
  };
  const puttingFiles: DueWork = {
    name: 'archive-files',
    failure,
    sets: db.partitions.map((slot) => ({ slot, key: slot.filesInRedis() })),
    // Each holds a whole file in memory.
    concurrency: 1,
    run: (subject) => notingFault(runtime, () => archiveFiles(runtime, subject)).then(() => Infinity),
  };
  const { markerRenewMs, listMs } = TIMINGS.archive;
  const checkMarker = (): Promise<void> =>
    notingFault(runtime, () =>
      archived.ownership
        .require()
        .then(async () => !(await archived.hasWork('packed', 'objects', 'filesInRedis'))),
    );
  const marking = chore(
    runtime,
    { name: 'archive-marker', failure, everyMs: markerRenewMs / 2 },
    checkMarker,
  );
  const everyMs = Math.min(listMs, settings.retentionMs);
  const listing = chore(runtime, { name: 'archive-list', failure, everyMs }, (signal) =>
    findForgotten(runtime, signal),
  );
  return [deleting, putting, puttingFiles, marking, listing];
}
