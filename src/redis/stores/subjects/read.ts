import type { Message } from '../../../protocol/model.js';
import { InboxError } from '../../../support/errors.js';
import { escapeId } from '../../../support/ids.js';
import { parseStored } from '../../../support/objects.js';
import type { Loaded } from '../../../tasks/draft.js';
import type { About, ArtifactHead, Head } from '../../../tasks/head.js';
import type { Database } from '../../connection/database.js';
import type { PartitionKeys } from '../../connection/keys.js';
import { Args, isDamaged, type Damaged } from '../../connection/scripts.js';

export interface ReadRequest {
  subject: string;
  /** Dedupe keys to look up. */
  dedupeKeys?: string[];
  artifacts?: string[] | 'all';
  history?: boolean;
}

/** Where a subject's events, history, log and dedupe keys are. Its head and its artifacts' heads never leave Redis. */
export type Place = 'live' | 'packed' | 'archived';

export interface StoredSubject extends Loaded {
  subject: string;
  /** Empty if nothing is stored. */
  version: string;
  erased: boolean;
  place: Place;
  /** Arrivals came while it was archived, and have yet to be applied. */
  parked: boolean;
  history: Message[];
  /** The size of the content that was read. */
  bytes: number;
  /** About how much it takes while it is live. */
  liveBytes: number;
}

type Text = string | false;
type Reply = [
  version: Text,
  about: Text,
  head: Text,
  seen: string,
  artifacts: string,
  history: Text,
  liveBytes: number,
  place: Place,
  parked: boolean,
];

function decode({ subject, dedupeKeys = [] }: ReadRequest, reply: Reply): StoredSubject {
  const [version, about, rest, seen, storedArtifacts, history, liveBytes, place, parked] = reply;
  const head = parseStored<Head>(rest);
  if (head) head.about = JSON.parse(about as string) as About;
  const artifacts = JSON.parse(`[${storedArtifacts}]`) as ArtifactHead[];
  return {
    subject,
    version: version || '',
    erased: version === 'erased',
    place,
    parked,
    head,
    seen: new Set(dedupeKeys.filter((_, index) => seen[index] === '1')),
    artifacts: new Map(artifacts.map((artifact) => [artifact.info.artifactId, artifact])),
    parts: new Map(),
    history: parseStored(history) ?? [],
    bytes: (rest || '').length + storedArtifacts.length + (history || '').length,
    liveBytes,
  };
}

/**
 * Reads subjects of one partition in one round trip, without their parts: all of them or, if they are large, the first few.
 * One whose data is damaged gives an error in its place.
 */
export async function readSubjects(
  db: Database,
  partition: PartitionKeys,
  requests: ReadRequest[],
): Promise<(StoredSubject | Error)[]> {
  const args = new Args();
  for (const { subject, dedupeKeys = [], artifacts = [], history } of requests) {
    const ids = artifacts === 'all' ? '*' : artifacts.map(escapeId).join(' ');
    args.group(() => args.add(subject, history ? 'history' : '', ids).list(dedupeKeys));
  }
  const replies = await db.script<(Reply | Damaged | 'later')[]>('read', partition, args);
  const subjects: (StoredSubject | Error)[] = [];
  for (const [index, reply] of replies.entries()) {
    const request = requests[index] as ReadRequest;
    if (reply === 'later') break;
    try {
      if (isDamaged(reply)) throw new SyntaxError(reply.damaged);
      subjects.push(decode(request, reply));
    } catch {
      // The parser's own message would quote the content.
      subjects.push(damaged(request.subject));
    }
  }
  return subjects;
}

export function damaged(subject: string): InboxError {
  return new InboxError('internal', `what Redis holds of ${subject} is damaged`);
}
