import { LRUCache } from 'lru-cache';
import { TIMINGS } from '../../../scheduling/timings.js';
import { setOrDelete } from '../../../support/objects.js';
import type { Change } from '../../../tasks/fold.js';
import type { ArtifactHead } from '../../../tasks/head.js';
import { phaseOf } from '../../../tasks/phase.js';
import type { ReadRequest, StoredSubject } from './read.js';

const MAX_BYTES = 16 << 20;
const MAX_BYTES_EACH = 1 << 20;
/** What a head takes in this process, beside its content. */
const HEAD_BYTES = 2000;

interface Known extends Pick<StoredSubject, 'version' | 'head' | 'liveBytes'> {
  seen: Set<string>;
  artifacts: Map<string, ArtifactHead>;
}

/**
 * The open tasks that this worker alone has written since they began, so that it need not read them back.
 * What it gives may be out of date: only a commit that succeeds proves that it was not.
 */
export class RecentSubjects {
  readonly #known = new LRUCache<string, Known>({
    ttl: TIMINGS.apply.recentMs,
    maxSize: MAX_BYTES,
    maxEntrySize: MAX_BYTES_EACH,
    sizeCalculation: ({ liveBytes }) => liveBytes + HEAD_BYTES,
  });
  #purging: NodeJS.Timeout | undefined;

  /** What a read would give, without history. */
  get({ subject, dedupeKeys = [], artifacts = [] }: ReadRequest): StoredSubject | undefined {
    const known = this.#known.peek(subject);
    if (!known) return undefined;
    const wanted =
      artifacts === 'all' ? [...known.artifacts.keys()] : artifacts.filter((id) => known.artifacts.has(id));
    return {
      subject,
      version: known.version,
      erased: false,
      place: 'live',
      parked: false,
      head: known.head,
      seen: new Set(dedupeKeys.filter((key) => known.seen.has(key))),
      artifacts: new Map(wanted.map((id) => [id, known.artifacts.get(id) as ArtifactHead])),
      parts: new Map(),
      history: [],
      bytes: 0,
      liveBytes: known.liveBytes,
    };
  }

  note(
    stored: StoredSubject,
    change: Change,
    { version, liveBytes }: Pick<Known, 'version' | 'liveBytes'>,
  ): void {
    const { subject } = stored;
    const known: Partial<Known> | undefined =
      stored.version === '' ? { version: '' } : this.#known.peek(subject);
    const isOpen = change.head.task && phaseOf(change.head.task) === 'open';
    if (known?.version !== stored.version || !isOpen) return void this.#known.delete(subject);
    const { seen = new Set<string>(), artifacts = new Map<string, ArtifactHead>() } = known;
    for (const key of change.dedupeKeys) seen.add(key);
    for (const [id, artifact] of change.artifacts) setOrDelete(artifacts, id, artifact);
    this.#known.set(subject, { version, head: change.head, liveBytes, seen, artifacts });
    this.#purgeLater();
  }

  /** The cache's own purging would set a timer at each write. */
  #purgeLater(): void {
    if (this.#purging) return;
    this.#purging = setTimeout(() => {
      this.#purging = undefined;
      this.#known.purgeStale();
      if (this.#known.size > 0) this.#purgeLater();
    }, TIMINGS.apply.recentMs).unref();
  }
}
