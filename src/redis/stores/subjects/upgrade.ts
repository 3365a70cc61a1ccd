import { uniqueId } from '../../../support/ids.js';
import { restingFrom, withLabels, type StoredEvent } from '../../../tasks/head.js';
import type { Database } from '../../connection/database.js';
import { indexEntry } from '../indexes.js';
import { readList, sizeOf } from '../lists.js';
import { artifactCommands, BYTES_PER_KEY, headJson } from './commit.js';
import { damaged, type StoredSubject } from './read.js';
import { idsOf, indexesOf } from './task-index.js';

function labelsIn(subject: string, json: string): StoredEvent['labels'] {
  try {
    return /^{"type":"(message|request)\./.test(json) ? (JSON.parse(json) as StoredEvent).labels : undefined;
  } catch {
    throw damaged(subject);
  }
}

/**
 * Gives a subject of format 1 the form of format 2, in one write: its second copy of the parts goes, its artifacts'
 * heads move out of its own, and it is counted, indexed and listed for packing. It is safe to repeat.
 * False if the subject has changed since it was read.
 */
export async function upgradeSubject(db: Database, stored: StoredSubject): Promise<boolean> {
  const { subject, version, place, liveBytes } = stored;
  if (!stored.head || place !== 'live') return true;
  const keys = db.partitionFor(subject);
  const head = { ...stored.head };
  const [artifactIds, keyCount] = await db.use((redis) =>
    Promise.all([redis.hget(keys.head(subject), 'artifacts'), redis.scard(keys.seen(subject))]),
  );
  let bytes = BYTES_PER_KEY * keyCount;
  for await (const piece of readList(db, keys.events(subject))) {
    bytes += sizeOf(piece);
    for (const labels of piece.map((json) => labelsIn(subject, json)))
      if (labels) head.eventLabels = withLabels(head.eventLabels, labels);
  }

  const entry = indexEntry(head.createdAt, subject);
  const since = restingFrom(head);
  const commands = [
    // Removing comes first, which lets this run on a Redis that is full.
    ['HDEL', keys.head(subject), 'artifacts', 'size'],
    ...(artifactIds?.match(/\S+/g) ?? []).map((id) => ['UNLINK', keys.parts(subject, id)]),
    ['HSET', keys.head(subject), 'version', uniqueId(), 'head', headJson(head), 'bytes', bytes],
    ...artifactCommands(keys, stored, new Map()),
    ...indexesOf(head).map((name) => ['ZADD', keys.index(name), 0, entry]),
    ...idsOf(subject, head).map((member) => ['ZADD', keys.ids(), 0, member]),
    ...(since === undefined ? [] : [['ZADD', keys.resting(), since, subject]]),
    ['HINCRBY', keys.counters(), 'bytes live', bytes - liveBytes],
  ];
  return db.write(keys, commands, [[keys.head(subject), 'version', version]]);
}
