// The writes that remove a subject, or some of its events. Each fails if the subject has changed since it was read.
import { uniqueId } from '../../../support/ids.js';
import type { Head, StoredEvent } from '../../../tasks/head.js';
import type { Database } from '../../connection/database.js';
import { Args, type Command } from '../../connection/scripts.js';
import { bookkeeping, BYTES_PER_KEY, headJson } from './commit.js';
import type { StoredSubject } from './read.js';

/** A field of a subject's head key: how many of its first events have expired, so that they are not read again. */
const EXPIRED = 'expired';

function runRemove<Result>(
  db: Database,
  { subject, version, head }: StoredSubject,
  mode: 'debts' | 'expire' | 'erase',
  tombstoneMs: number,
): Promise<Result> {
  const keys = db.partitionFor(subject);
  // These keys are also listed by name, in case the subject's head is gone.
  const sets = [keys.retained(), keys.resting(), keys.timers(), keys.lateNews(), keys.filesInRedis()];
  const commands = [...bookkeeping(db, subject, head), ...sets.map((set) => ['ZREM', set, subject])].filter(
    ([, key]) => mode !== 'expire' || key !== keys.retained(),
  );
  return db.script('remove', keys, new Args(subject, version, mode, tombstoneMs).commands(commands));
}

export async function eraseStored(
  db: Database,
  stored: StoredSubject,
  tombstoneMs: number,
): Promise<boolean> {
  return (await runRemove(db, stored, 'erase', tombstoneMs)) === 'done';
}

/** Also false if a subscriber is owed its events. The subject stays due for retention until `finishExpiry`. */
export async function expireStored(db: Database, stored: StoredSubject): Promise<boolean> {
  return (await runRemove(db, stored, 'expire', 0)) === 'done';
}

/** Takes a removed subject off retention's list, unless it has begun again. */
export function finishExpiry(db: Database, subject: string): Promise<boolean> {
  const keys = db.partitionFor(subject);
  return db.write(keys, [['ZREM', keys.retained(), subject]], [[keys.head(subject), 'head', null]]);
}

/** Resolves to the function that says whether a subscriber is owed an event, or has it as a dead letter. */
export async function readDebts(db: Database, stored: StoredSubject): Promise<(seq: number) => boolean> {
  const [owedAfter, ...dead] = await runRemove<[number, ...number[]]>(db, stored, 'debts', 0);
  return (seq) => seq > owedAfter || dead.includes(seq);
}

export async function countExpired(db: Database, subject: string): Promise<number> {
  return Number(await db.hget(db.partitionFor(subject).head(subject), EXPIRED));
}

interface Blanking {
  events: StoredEvent[];
  /** The labels of the events that stay. */
  eventLabels: string[];
  /** For retention: the events' dedupe keys, and the first event that stays. */
  expiry?: { dedupeKeys: string[]; oldestKept: Pick<StoredEvent, 'seq' | 'at'> };
}

/** Empties some events of a live subject. They keep their places, since lanes count them. */
export function blankEvents(
  db: Database,
  { subject, version, head, liveBytes }: StoredSubject,
  { events, eventLabels, expiry }: Blanking,
): Promise<boolean> {
  const keys = db.partitionFor(subject);
  const next = { ...(head as Head), eventLabels };
  const commands: Command[] = [['HSET', keys.head(subject), 'version', uniqueId()]];
  let bytes = BYTES_PER_KEY * (expiry?.dedupeKeys.length ?? 0);
  for (const event of events) {
    const { type, skip, seq, source, at } = event;
    const blank = JSON.stringify({ type, skip, seq, source, at, erased: true });
    commands.push(['LSET', keys.events(subject), seq - 1, blank]);
    bytes += JSON.stringify(event).length - blank.length;
  }
  const freed = Math.min(bytes, liveBytes);
  commands.push(
    ['HSET', keys.head(subject), 'head', headJson(next), 'bytes', liveBytes - freed],
    ...bookkeeping(db, subject, head, next),
  );
  if (expiry) {
    for (const key of expiry.dedupeKeys) commands.push(['SREM', keys.seen(subject), key]);
    commands.push(
      ['HSET', keys.head(subject), EXPIRED, expiry.oldestKept.seq - 1],
      ['ZADD', keys.retained(), expiry.oldestKept.at, subject],
    );
  }
  if (freed > 0) commands.push(['HINCRBY', keys.counters(), 'bytes live', -freed]);
  return db.writeEvenIfFull(keys, commands, [[keys.head(subject), 'version', version]]);
}
