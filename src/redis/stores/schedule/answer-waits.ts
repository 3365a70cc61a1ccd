// A task's news that waits for the answer to a send is parked, as an archived task's is, and has a timer.
// The task's next commit applies the news and clears all of this.
import { uniqueId } from '../../../support/ids.js';
import { parseStored } from '../../../support/objects.js';
import type { AnswerWait } from '../../../tasks/answer-wait.js';
import type { Database } from '../../connection/database.js';
import { idInEntry, indexEntry } from '../indexes.js';
import type { StoredSubject } from '../subjects/read.js';
import { signalCommands } from './due-sets.js';

export async function readWait(db: Database, subject: string): Promise<AnswerWait | undefined> {
  const head = db.partitionFor(subject).head(subject);
  return parseStored(await db.hget(head, 'wait'));
}

/** Parks arrivals, given as JSON, behind those that wait already. False if the subject has changed since it was read. */
export function parkForAnswer(
  db: Database,
  stored: StoredSubject,
  wait: AnswerWait,
  arrivals: string[],
  checkAt: number,
): Promise<boolean> {
  const { subject } = stored;
  const keys = db.partitionFor(subject);
  return db.writeIfUnchanged(stored, [
    // With a version, a task that has no record yet can be erased, and a worker that has not seen this cannot commit.
    ['HSET', keys.head(subject), 'version', uniqueId(), 'parked', 1, 'wait', JSON.stringify(wait)],
    ...arrivals.map((json) => ['RPUSH', keys.parked(subject), json]),
    ['ZADD', keys.timers(), 'LT', checkAt, subject],
    ...signalCommands(db, keys.timers(), checkAt),
  ]);
}

/**
 * The keys of an agent's requests that were made by `madeBy` and are pending, or are unknown and were made since
 * `unknownSince`. Up to `limit` of each, newest first; -1 for all.
 */
export async function unansweredRequests(
  db: Database,
  agent: string,
  { madeBy, unknownSince, limit }: { madeBy: number; unknownSince: number; limit: number },
): Promise<string[]> {
  const last = madeBy === Infinity ? '+' : `(${indexEntry(madeBy + 1, '')}`;
  const index = (status: string): string => db.registry.requestIndex(agent, status);
  // In the order in which a request moves, so that none slips between the two reads.
  const entries = await db.use((redis) =>
    Promise.all([
      redis.zrevrangebylex(index('pending'), last, '-', 'LIMIT', 0, limit),
      redis.zrevrangebylex(index('unknown'), last, `[${indexEntry(unknownSince, '')}`, 'LIMIT', 0, limit),
    ]),
  );
  return entries.flat().map(idInEntry);
}
