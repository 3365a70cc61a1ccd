// The steps for subjects. Each makes a write of its own, so that damage to one key costs a task only that step.
import type { Guard } from '../redis/connection/database.js';
import type { Command } from '../redis/connection/scripts.js';
import { indexEntry } from '../redis/stores/indexes.js';
import { inPieces, readList, sizeOf } from '../redis/stores/lists.js';
import { BYTES_PER_KEY, headJson } from '../redis/stores/subjects/commit.js';
import { ENDED, idsOf, indexesOf, questionEntry, QUESTIONS } from '../redis/stores/subjects/task-index.js';
import { escapeId, uniqueId } from '../support/ids.js';
import {
  restingFrom,
  withLabels,
  type About,
  type ArtifactHead,
  type Head,
  type StoredEvent,
  type TaskHead,
} from '../tasks/head.js';
import { phaseOf } from '../tasks/phase.js';
import { presentLogEntry } from './on-read.js';
import { walkSet, type Partition } from './step.js';

interface Subject {
  head: Head;
  isLive: boolean;
  bytes: number;
  /** False if the subject has changed since it was read, or since the last write. */
  write(commands: Command[]): Promise<boolean>;
}

export async function readSubject(
  { db, keys, write }: Partition,
  subject: string,
): Promise<Subject | undefined> {
  const key = keys.head(subject);
  const [versionRead, head, about, place, bytes] = await db.use((redis) =>
    redis.hmget(key, 'version', 'head', 'about', 'place', 'bytes'),
  );
  if (!head || !about) return undefined;
  let version = versionRead ?? null;
  return {
    head: { ...(JSON.parse(head) as Head), about: JSON.parse(about) as About },
    isLive: !place,
    bytes: Number(bytes),
    write: (commands) => {
      const guard: Guard = [key, 'version', version];
      version = uniqueId();
      return write([...commands, ['HSET', key, 'version', version]], [guard]);
    },
  };
}

function indexCommands({ keys }: Partition, subject: string, head: Head): Command[] {
  return indexesOf(head).map((name) => ['ZADD', keys.index(name), 0, indexEntry(head.createdAt, subject)]);
}

/** Format 1 kept a second copy of each artifact's parts. It goes even if the task is damaged: no erasure would find it. */
async function dropParts({ db, keys, write }: Partition, subject: string): Promise<void> {
  const [ids, size] = await db.use((redis) => redis.hmget(keys.head(subject), 'artifacts', 'size'));
  if (ids === null && size === null) return;
  await write([
    ['HDEL', keys.head(subject), 'artifacts', 'size'],
    ...(ids?.match(/\S+/g) ?? []).map((id) => ['UNLINK', `${keys.base}parts:${subject}:${id}`]),
  ]);
}

/** Format 1 kept the artifacts' heads inside the task's, and did not note at which event their parts begin. */
export async function moveArtifacts(slot: Partition, subject: string): Promise<boolean> {
  const { db, keys } = slot;
  await dropParts(slot, subject);
  const stored = await readSubject(slot, subject);
  if (!stored?.head.task) return true;
  const { artifacts: inline, ...task } = stored.head.task as TaskHead & { artifacts?: ArtifactHead[] };
  const artifacts =
    inline?.map((artifact, order) => ({ ...artifact, order })) ??
    (await db.use((redis) => redis.hvals(keys.artifacts(subject)))).map(
      (json) => JSON.parse(json) as ArtifactHead,
    );
  const commands: Command[] = [];
  for (const artifact of artifacts.filter(({ fromSeq }) => !fromSeq)) {
    const json = JSON.stringify({ ...artifact, fromSeq: 1 });
    commands.push(['HSET', keys.artifacts(subject), escapeId(artifact.info.artifactId), json]);
  }
  if (inline) {
    task.artifactCount = inline.length;
    task.incomplete = inline.filter(({ complete }) => !complete).length;
    commands.push(['HSET', keys.head(subject), 'head', headJson({ ...stored.head, task })]);
  }
  return commands.length === 0 || stored.write(commands);
}

export async function shortenLog(slot: Partition, subject: string): Promise<boolean> {
  const key = slot.keys.log(subject);
  const stored = await readSubject(slot, subject);
  const before = await slot.db.use((redis) => redis.lrange(key, 0, -1));
  const after = before.map(presentLogEntry);
  if (!stored || after.every((entry, index) => entry === before[index])) return true;
  return stored.write([['UNLINK', key], ...[...inPieces(after)].map((piece) => ['RPUSH', key, ...piece])]);
}

/** Format 1 did not count a subject's bytes, list it for packing, or index its ids and its events' labels. */
export async function countAndIndex(slot: Partition, subject: string): Promise<boolean> {
  const { db, keys } = slot;
  const stored = await readSubject(slot, subject);
  if (!stored) return true;
  const { head } = stored;
  const commands: Command[] = idsOf(subject, head).map((member) => ['ZADD', keys.ids(), 0, member]);
  if (stored.isLive) {
    let bytes = BYTES_PER_KEY * (await db.use((redis) => redis.scard(keys.seen(subject))));
    for await (const piece of readList(db, keys.events(subject))) {
      bytes += sizeOf(piece);
      for (const json of piece.filter((each) => /^{"type":"(message|request)\./.test(each))) {
        const { labels } = JSON.parse(json) as StoredEvent;
        if (labels) head.eventLabels = withLabels(head.eventLabels, labels);
      }
    }
    const since = restingFrom(head);
    commands.push(
      ['HSET', keys.head(subject), 'head', headJson(head), 'bytes', bytes],
      ...(since === undefined ? [] : [['ZADD', keys.resting(), since, subject]]),
      ['HINCRBY', keys.counters(), 'bytes live', bytes - stored.bytes],
    );
  }
  return stored.write([...indexCommands(slot, subject, head), ...commands]);
}

/** Format 1 listed the subjects that have no task only for retention. */
export function listTaskless(slot: Partition): AsyncIterable<string> {
  return walkSet(slot, slot.keys.retained(), async (subject) => {
    const head = (await readSubject(slot, subject))?.head;
    if (head && !head.task) await slot.write(indexCommands(slot, subject, head));
  });
}

/** Format 1 trimmed its feed at about this many entries, and left no mark of that. */
export async function markTrimmedFeed({ db, keys, write }: Partition): Promise<void> {
  if ((await db.use((redis) => redis.xlen(keys.feed()))) >= 10_000)
    await write([['HSET', keys.counters(), 'feed:trimmed', 1]]);
}

/** Formats 1 and 2 listed a confirming task as ended. Every confirming task has a timer. */
export function relistConfirming(slot: Partition): AsyncIterable<string> {
  return walkSet(slot, slot.keys.timers(), async (subject) => {
    const head = (await readSubject(slot, subject))?.head;
    if (!head?.task || phaseOf(head.task) !== 'confirming') return;
    const unlist = ['ZREM', slot.keys.index(ENDED), indexEntry(head.createdAt, subject)];
    await slot.write([unlist, ...indexCommands(slot, subject, head)]);
  });
}

/** Formats 1 and 2 counted a context's retention from its last message. Now each message expires by its own age. */
export async function expireByFirstMessage(slot: Partition, subject: string): Promise<void> {
  const head = (await readSubject(slot, subject))?.head;
  if (head && !head.task) await slot.write([['ZADD', slot.keys.retained(), head.createdAt, subject]]);
}

/** Formats 1 and 2 had no index of open questions, nor of the tasks whose last fetch failed. */
export async function indexOpenTask(slot: Partition, subject: string): Promise<void> {
  const head = (await readSubject(slot, subject))?.head;
  const question = questionEntry(subject, head);
  if (question !== undefined) await slot.write([['ZADD', slot.keys.index(QUESTIONS), 0, question]]);
  if (head?.task?.fetchError) await slot.write(indexCommands(slot, subject, head));
}
