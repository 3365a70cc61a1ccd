import type { Message, Part } from '../protocol/model.js';
import { escapeId } from '../support/ids.js';
import { parseStored } from '../support/objects.js';
import type { Held } from '../tasks/draft.js';
import type { About, Head } from '../tasks/head.js';
import type { Database } from './database.js';
import type { PartitionKeys } from './keys.js';
import { Args } from './scripts.js';

export interface ReadRequest {
  subject: string;
  /** Dedupe keys to look up. */
  keys?: string[];
  parts?: string[] | 'all';
  history?: boolean;
}

export interface StoredSubject extends Held {
  subject: string;
  /** Empty if nothing is stored. */
  version: string;
  erased: boolean;
  history: Message[];
  /** The size of the content that was read. */
  bytes: number;
}

type Text = string | false;
type Reply = [version: Text, about: Text, head: Text, seen: string, parts: [string, string][], history: Text];

function decode({ subject, keys = [] }: ReadRequest, reply: Reply): StoredSubject {
  const [version, about, rest, seen, storedParts, history] = reply;
  const head = parseStored<Head>(rest);
  if (head) head.about = JSON.parse(about as string) as About;

  const chunks = new Map(storedParts);
  const parts = new Map<string, Part[]>();
  let bytes = (rest || '').length + (history || '').length;
  for (const { info } of chunks.size > 0 ? (head?.task?.artifacts ?? []) : []) {
    const joined = chunks.get(escapeId(info.artifactId));
    if (joined === undefined) continue;
    parts.set(info.artifactId, (JSON.parse(`[${joined}]`) as Part[][]).flat());
    bytes += joined.length;
  }
  return {
    subject,
    version: version || '',
    erased: version === 'erased',
    head,
    seen: new Set(keys.filter((_, index) => seen[index] === '1')),
    parts,
    history: parseStored(history) ?? [],
    bytes,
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
  for (const { subject, keys = [], parts = [], history } of requests) {
    const artifacts = parts === 'all' ? '*' : parts.map(escapeId).join(' ');
    args.group(() => args.add(subject, history ? 'history' : '', artifacts).list(keys));
  }
  const replies = await db.script<(Reply | 'damaged' | 'later')[]>('read', partition, args);
  return replies
    .filter((reply) => reply !== 'later')
    .map((reply, index) => {
      const request = requests[index] as ReadRequest;
      try {
        if (reply !== 'damaged') return decode(request, reply);
      } catch {
        // The parser's own message would quote the content.
      }
      return new Error(`what Redis holds of ${request.subject} is damaged`);
    });
}
