import { PartitionKeys } from '../redis/connection/keys.js';
import { isPassing } from '../redis/connection/outage.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { messageOf } from '../support/text.js';
import { taskNotice } from '../tasks/arrival.js';

/** Each may hold a whole pack in memory. */
const AT_ONCE = 8;
const LISTING_MS = 86_400_000;

type OnError = (error: unknown) => void;

/** One damaged task must not hold up the rest. A fault of Redis or of the archive ends the round. */
function isolated(work: Promise<void>, onError: OnError): Promise<void> {
  return work.catch((error: InboxError) =>
    isPassing(error) || error.code === 'archive_unavailable' ? Promise.reject(error) : onError(error),
  );
}

async function recall({ store, intake }: Runtime, subject: string): Promise<void> {
  const stored = await store.subjects.read(subject);
  if (stored.place === 'archived') {
    const pack = await store.packs.bytes(stored);
    if (pack) await store.archived.recall(stored, pack);
  }
  // Any arrival has apply take up the parked ones.
  await intake.submit(taskNotice(subject, 'tick'));
}

async function archive({ store }: Runtime, subject: string): Promise<void> {
  const stored = await store.subjects.read(subject);
  const pack = stored.place === 'packed' && (await store.packs.bytes(stored));
  if (pack) await store.archived.store(stored, pack);
}

/** Brings back some of the tasks that have late news. Resolves to how many it tried. */
async function recallParked(runtime: Runtime, keys: PartitionKeys, onError: OnError): Promise<number> {
  const subjects = await runtime.store.archived.takeRecalls(keys, AT_ONCE);
  await Promise.all(subjects.map((subject) => isolated(recall(runtime, subject), onError)));
  return subjects.length;
}

/** Moves some packs to the archive. Resolves to how many it tried. */
async function archivePacked(runtime: Runtime, keys: PartitionKeys, onError: OnError): Promise<number> {
  const subjects = await runtime.store.archived.takePacked(keys, AT_ONCE);
  await Promise.all(subjects.map((subject) => isolated(archive(runtime, subject), onError)));
  return subjects.length;
}

/** Works until nothing is due. Recalls and deletions, which someone may be waiting for, get a turn after each few packs. */
export async function tendArchive(runtime: Runtime, onError: OnError): Promise<void> {
  const { store, settings, closing } = runtime;
  const hasArchive = settings.archiveUrl !== undefined;
  try {
    for (let count = 1; count > 0 && !closing.aborted;) {
      count = 0;
      for (const keys of store.db.partitions) {
        count += await recallParked(runtime, keys, onError);
        count += await store.archived.deleteDue(keys, AT_ONCE);
        if (hasArchive) count += await archivePacked(runtime, keys, onError);
      }
      if (count > 0) await store.deployment.setArchiveError(undefined);
    }
  } catch (error) {
    if (!isPassing(error)) await store.deployment.setArchiveError(messageOf(error));
    throw error;
  }
}

/** Once a day, finds the objects that Redis has forgotten. They are kept for as long as their tasks would have been. */
export async function findForgotten({ store, settings, closing }: Runtime): Promise<void> {
  if (settings.archiveUrl === undefined) return;
  if (await store.deployment.takeTurn('listed', Math.min(LISTING_MS, settings.retentionMs)))
    await store.archived.findForgotten(store.db.now() - settings.retentionMs, closing);
}
