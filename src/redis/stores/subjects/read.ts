import { InboxError } from '../../../support/errors.js';
import type { Message, Part } from '../../../protocol/model.js';
import { escapeId, unescapeId } from '../../../support/ids.js';
import { parseStored } from '../../../support/objects.js';
import type { Held } from '../../../tasks/draft.js';
import type { About, Head } from '../../../tasks/head.js';
import type { Database } from '../../connection/database.js';
import type { PartitionKeys } from '../../connection/keys.js';
import { Args, isDamaged, type Damaged } from '../../connection/scripts.js';

export interface ReadRequest {
  subject: string;
  /** Dedupe keys to look up. */
  dedupeKeys?: string[];
  parts?: string[] | 'all';
  history?: boolean;
}

export interface StoredSubject extends Held {
  subject: string;
  /** Empty if nothing is stored. */
  version: string;
  erased: boolean;
  /** Its parts, history and dedupe keys are in its pack, and have not been read. */
  packed: boolean;
  history: Message[];
  /** The size of the content that was read. */
  bytes: number;
  /** The size of all the parts that have been written, replaced ones included. */
  size: number;
}

type Text = string | false;
/** By escaped artifact id: its chunks, joined, or only their number if the subject is large. */
type Chunks = [artifact: string, chunks: string | number][];
type Reply = [
  version: Text,
  about: Text,
  head: Text,
  seen: string,
  parts: Chunks,
  history: Text,
  size: number,
  packed?: true,
];

const PAGE_BYTES = 1 << 20;

/** Reads a large subject's chunks into the reply, a page at a time. False if some were replaced or packed meanwhile. */
async function readLargeParts(
  db: Database,
  keys: PartitionKeys,
  subject: string,
  reply: Reply,
): Promise<boolean> {
  const [, , head, , parts, , size] = reply;
  const count = parts.reduce((sum, [, length]) => sum + Number(length), 0);
  const perPage = Math.ceil((PAGE_BYTES * count) / size);
  for (const entry of parts) {
    const key = keys.parts(subject, unescapeId(entry[0]));
    const length = Number(entry[1]);
    const pages: string[][] = [];
    for (let from = 0; from < length; from += perPage)
      pages.push(await db.use((redis) => redis.lrange(key, from, Math.min(from + perPage, length) - 1)));
    if (pages.flat().length < length) return false;
    entry[1] = pages.flat().join();
  }
  const starts = (json: Text | null): string[] =>
    parseStored<Head>(json)?.task?.artifacts.map(({ info, fromSeq }) => `${fromSeq} ${info.artifactId}`) ??
    [];
  const current = new Set(starts(await db.use((redis) => redis.hget(keys.head(subject), 'head'))));
  return starts(head).every((start) => current.has(start));
}

function decode({ subject, dedupeKeys = [] }: ReadRequest, reply: Reply): StoredSubject {
  const [version, about, rest, seen, storedParts, history, size, packed = false] = reply;
  const head = parseStored<Head>(rest);
  if (head) head.about = JSON.parse(about as string) as About;

  const chunks = new Map(storedParts);
  const parts = new Map<string, Part[]>();
  let bytes = (rest || '').length + (history || '').length;
  for (const { info } of chunks.size > 0 ? (head?.task?.artifacts ?? []) : []) {
    const joined = chunks.get(escapeId(info.artifactId)) as string | undefined;
    if (joined === undefined) continue;
    parts.set(info.artifactId, (JSON.parse(`[${joined}]`) as Part[][]).flat());
    bytes += joined.length;
  }
  return {
    subject,
    version: version || '',
    erased: version === 'erased',
    packed,
    head,
    seen: new Set(dedupeKeys.filter((_, index) => seen[index] === '1')),
    parts,
    history: parseStored(history) ?? [],
    bytes,
    size,
  };
}

/**
 * Reads subjects of one partition in one trip: all of them or, if they are large, the first few.
 * One whose data is damaged gives an error in its place.
 */
export async function readSubjects(
  db: Database,
  partition: PartitionKeys,
  requests: ReadRequest[],
): Promise<(StoredSubject | Error)[]> {
  const args = new Args();
  for (const { subject, dedupeKeys = [], parts = [], history } of requests) {
    const artifacts = parts === 'all' ? '*' : parts.map(escapeId).join(' ');
    args.group(() => args.add(subject, history ? 'history' : '', artifacts).list(dedupeKeys));
  }
  const replies = await db.script<(Reply | Damaged | 'later')[]>('read', partition, args);
  const subjects: (StoredSubject | Error)[] = [];
  for (const [index, reply] of replies.entries()) {
    const request = requests[index] as ReadRequest;
    if (reply === 'later') break;
    try {
      if (isDamaged(reply)) throw new SyntaxError(reply.damaged);
      const isLarge = typeof reply[4][0]?.[1] === 'number';
      if (isLarge && !(await readLargeParts(db, partition, request.subject, reply))) break;
      subjects.push(decode(request, reply));
    } catch (error) {
      if (error instanceof InboxError && error.code !== 'internal') throw error;
      // The parser's own message would quote the content.
      subjects.push(new Error(`what Redis holds of ${request.subject} is damaged`));
    }
  }
  return subjects;
}
