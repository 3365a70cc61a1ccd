import { isPassing } from '../redis/connection/outage.js';
import type { Runtime } from '../runtime.js';
import type { InboxError } from '../support/errors.js';
import { messageOf } from '../support/text.js';

/** Each may hold a whole pack in memory. */
const AT_ONCE = 8;
const LISTING_MS = 86_400_000;

type OnError = (error: unknown) => void;

/** One partition's puts, or its deletes. */
interface Chore {
  take(): Promise<string[]>;
  run(item: string): Promise<void>;
}

/** One bad task, object or folder must not hold up the rest. Only a fault of Redis ends the round. */
function isolated(work: Promise<void>, onError: OnError): Promise<boolean> {
  return work.then(
    () => true,
    (error: unknown) => {
      if (isPassing(error)) throw error;
      onError(error);
      return false;
    },
  );
}

async function archive({ store }: Runtime, subject: string): Promise<void> {
  const stored = await store.subjects.read(subject);
  const pack = stored.place === 'packed' && (await store.packs.bytes(stored));
  if (pack) await store.archived.store(stored, pack);
}

function choresOf(runtime: Runtime): Chore[] {
  const { archived, db } = runtime.store;
  return db.partitions.flatMap((keys): Chore[] => [
    { take: () => archived.takeUnused(keys, AT_ONCE), run: (name) => archived.delete(keys, name) },
    { take: () => archived.takePacked(keys, AT_ONCE), run: (subject) => archive(runtime, subject) },
  ]);
}

/** Gives each chore a few items in turn, until none is due. A chore whose items all fail rests until the next round. */
async function workOff(runtime: Runtime, onError: OnError): Promise<void> {
  const { store, closing } = runtime;
  let [hasWorked, hasFailed] = [false, false];
  const chores = new Set(choresOf(runtime));
  while (chores.size > 0 && !closing.aborted) {
    let count = 0;
    for (const chore of chores) {
      await store.archived.ownership.require();
      const faults: unknown[] = [];
      const items = await chore.take();
      const results = await Promise.all(
        items.map((item) => isolated(chore.run(item), (error) => faults.push(error))),
      );
      count += items.length;
      hasWorked ||= results.includes(true);
      if (items.length > 0 && !results.includes(true)) chores.delete(chore);
      for (const fault of faults) onError(fault);
      const fault = faults.find((error) => (error as InboxError).code === 'archive_unavailable');
      hasFailed ||= fault !== undefined;
      if (fault) await store.deployment.setArchiveError(messageOf(fault));
    }
    if (count === 0) break;
  }
  if (hasFailed || (await store.deployment.archiveError()) === undefined) return;
  if (hasWorked || !(await store.archived.hasWork())) await store.deployment.setArchiveError(undefined);
}

/** Moves packs to the archive, and deletes the objects that no task needs. It also keeps the archive's marker fresh. */
export async function tendArchive(runtime: Runtime, onError: OnError): Promise<void> {
  const { store, settings } = runtime;
  // Without the setting there is nothing to do, unless an erased task has left an object that someone must be told of.
  if (settings.archiveUrl === undefined && !(await store.archived.hasUnused())) return;
  try {
    await workOff(runtime, onError);
  } catch (error) {
    if (!isPassing(error)) await store.deployment.setArchiveError(messageOf(error));
    throw error;
  }
}

/** Once a day, finds the objects that Redis has forgotten. They are kept for as long as their tasks would have been. */
export async function findForgotten({ store, settings, closing }: Runtime): Promise<void> {
  if (settings.archiveUrl === undefined) return;
  await store.archived.ownership.require();
  if (!(await store.deployment.takeTurn('listed', Math.min(LISTING_MS, settings.retentionMs)))) return;
  const faults: unknown[] = [];
  for (const keys of store.db.partitions) {
    const listing = store.archived.findForgotten(keys, store.db.now() - settings.retentionMs, closing);
    await isolated(listing, (error) => faults.push(error));
  }
  if (faults.length > 0) throw faults[0];
}
