// News for a packed or archived task is judged in memory. Only news that changes the task's content unpacks it.
import type { Unpacked } from '../intake/headroom.js';
import { isDamaged } from '../redis/connection/scripts.js';
import { PIECE_BYTES, sizeOf } from '../redis/stores/lists.js';
import { MovedError } from '../redis/stores/subjects/contents.js';
import type { Pack } from '../redis/stores/subjects/packs.js';
import { damaged, type StoredSubject } from '../redis/stores/subjects/read.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { canonicalJson } from '../support/ids.js';
import { agentOf } from '../tasks/arrival.js';
import type { KeyedArrival } from '../tasks/dedupe-keys.js';
import { fold, type Change } from '../tasks/fold.js';
import { restingFrom } from '../tasks/head.js';
import { partsNeeded } from '../tasks/needs.js';
import { agentFor } from './context.js';
import { reportChange } from './report.js';

/** What Redis takes for an entry of a list or a set, beside its text. */
const ENTRY_BYTES = 64;

/** `moved`: the subject has been unpacked, or has changed, so it must be read again. `waits`: Redis has no room. */
export type LateOutcome = 'done' | 'moved' | 'waits';

/** Whether a change leaves a subject at rest, with the content and the terms that it had. */
function isNoChange({ head: before }: StoredSubject, { head, events, history }: Change): boolean {
  return (
    events.length === 0 &&
    history === undefined &&
    restingFrom(head) !== undefined &&
    canonicalJson(head.about) === canonicalJson(before?.about)
  );
}

function sizeUnpacked({ events, log, seen, outcomes, history }: Pack): Omit<Unpacked, 'isOverdue'> {
  const entries = [events, log, seen, outcomes, history ?? []].flat();
  const sizes = entries.map((entry) => Buffer.byteLength(entry));
  const largest = sizes.reduce((most, size) => Math.max(most, size), 0);
  return {
    bytes: sizes.reduce((sum, size) => sum + size + ENTRY_BYTES, 0),
    largestPiece: Math.max(largest, Math.min(sizeOf(entries), PIECE_BYTES)),
  };
}

async function commitBesidePack(
  runtime: Runtime,
  stored: StoredSubject,
  change: Change,
): Promise<LateOutcome> {
  const { subjects, db } = runtime.store;
  // More arrivals can be parked at any moment, so this commit must not drop the list.
  const commit = { stored: { ...stored, parked: false }, change, hasHeadStart: false };
  const [result] = await subjects.commit(db.partitionFor(stored.subject), [commit]);
  if (isDamaged(result)) throw damaged(stored.subject);
  if (result !== 'committed') return 'moved';
  reportChange(runtime, change);
  return 'done';
}

/** Commits arrivals that change nothing, or else unpacks their subject. It must have been read for these arrivals. */
export async function takeLateNews(
  runtime: Runtime,
  stored: StoredSubject,
  arrivals: KeyedArrival[],
): Promise<LateOutcome> {
  const { store, intake } = runtime;
  const now = store.db.now();
  const pack = await store.packs.open(stored);
  if (!pack) return 'moved';

  // Only apply can tie a task to the request that began it.
  const mayBind =
    stored.head?.task?.messageId === undefined && arrivals.some(({ messageId }) => messageId !== undefined);
  if (!mayBind) {
    const held = await store.contents
      .withParts(stored, partsNeeded(arrivals, stored.artifacts))
      .catch((error: unknown) => {
        if (!(error instanceof MovedError)) throw error;
      });
    if (!held) return 'moved';
    const seen = new Set([...pack.seen, ...stored.seen]);
    const agent = await agentFor(store, agentOf(stored.subject), arrivals);
    const change = fold({ ...held, seen }, arrivals, { now, agent });
    if (!change) return 'done';
    if (isNoChange(stored, change)) return commitBesidePack(runtime, stored, change);
  }

  const isOverdue =
    stored.parked && arrivals.some(({ receivedAt }) => now - receivedAt > TIMINGS.storage.overdueMs);
  const hadRoom = await intake.unpacking({ ...sizeUnpacked(pack), isOverdue }, () =>
    store.packs.unpack(stored),
  );
  return hadRoom ? 'moved' : 'waits';
}
