import { requireGroup } from '../groups/read.js';
import { groupSubject, type StoredGroup } from '../redis/stores/groups.js';
import { tombstoneMsOf } from '../requests/erased.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { eraseSubject } from './erase.js';

/** Erases a group and its event. Its members stay, as ordinary sends. */
export async function eraseStoredGroup(runtime: Runtime, group: StoredGroup): Promise<void> {
  // The event goes first, so that a second try still finds it. Its tombstone keeps out one that is on its way.
  await eraseSubject(runtime, groupSubject(group), tombstoneMsOf(runtime));
  await runtime.store.groups.delete(group.uid);
}

export async function eraseGroup(runtime: Runtime, id: string): Promise<void> {
  const group = await requireGroup(runtime, id);
  if (group.state === 'open' || group.mustCancel)
    throw new InboxError(
      'group_conflict',
      `The group ${group.mustCancel ? 'is still canceling its members' : 'is open; cancel it first'}`,
    );
  await eraseStoredGroup(runtime, group);
}
