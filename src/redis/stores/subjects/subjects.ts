import { Batcher } from '../../../support/batcher.js';
import { subjectOf, type Arrival } from '../../../tasks/arrival.js';
import { carriesTask, type InboxEvent } from '../../../tasks/events.js';
import type { About, Head, StoredEvent } from '../../../tasks/head.js';
import type { NotificationRecord, TaskRecord } from '../../../tasks/records.js';
import { toEvent, toTaskRecord } from '../../../tasks/views.js';
import type { Database } from '../../connection/database.js';
import type { PartitionKeys } from '../../connection/keys.js';
import type { Offer } from '../deliveries/offers.js';
import { commitSubjects, stopsChannel, type Commit, type CommitResult } from './commit.js';
import { Contents, MovedError } from './contents.js';
import { readQuarantined } from './quarantine.js';
import { readSubjects, type ReadRequest, type StoredSubject } from './read.js';
import { RecentSubjects } from './recent.js';
import { decodeLogEntry } from './task-log.js';

const EVENTS_PER_READ = 1000;

/** Everything that is stored under a subject: its record, its dedupe keys and its events. */
export class Subjects {
  readonly recent = new RecentSubjects();
  readonly #readers = new Map<PartitionKeys, Batcher<ReadRequest, StoredSubject | Error>>();

  constructor(
    private readonly db: Database,
    private readonly contents: Contents,
  ) {}

  readMany(keys: PartitionKeys, requests: ReadRequest[]): Promise<(StoredSubject | Error)[]> {
    return readSubjects(this.db, keys, requests);
  }

  commit(keys: PartitionKeys, commits: Commit[], offers: Offer[] = []): Promise<CommitResult[]> {
    return commitSubjects(this.db, keys, commits, { recent: this.recent, offers });
  }

  /** A subject's head, and what else is asked for. Reads that are asked for together share a round trip. */
  async read(subject: string, more: Omit<ReadRequest, 'subject'> = {}): Promise<StoredSubject> {
    const keys = this.db.partitionFor(subject);
    let reader = this.#readers.get(keys);
    if (!reader) this.#readers.set(keys, (reader = new Batcher((requests) => this.readMany(keys, requests))));
    let stored: StoredSubject | Error | undefined;
    // A round trip may leave this read for the next.
    while (!stored) stored = await reader.add({ subject, ...more });
    if (stored instanceof Error) throw stored;
    return stored;
  }

  /** Reads a subject and then some of its content, and both again if it moves in between. */
  async reading<T>(
    subject: string,
    use: (stored: StoredSubject) => Promise<T>,
    more: Omit<ReadRequest, 'subject'> = {},
  ): Promise<T> {
    for (;;) {
      try {
        return await use(await this.read(subject, more));
      } catch (error) {
        if (!(error instanceof MovedError)) throw error;
      }
    }
  }

  /** All that a task's record needs. Without `content`, its history and its artifacts' parts are empty. */
  readTask(subject: string, content: boolean): Promise<StoredSubject> {
    if (!content) return this.read(subject, { artifacts: 'all' });
    return this.reading(subject, (stored) => this.contents.whole(stored), {
      artifacts: 'all',
      history: true,
    });
  }

  async head(subject: string): Promise<Head | undefined> {
    return (await this.read(subject)).head;
  }

  async task(subject: string, content = true): Promise<TaskRecord | undefined> {
    const stored = await this.readTask(subject, content);
    return stored.head && toTaskRecord(stored.head, stored);
  }

  /** Whether an event has gone with its subject or, where there is no task, by itself. */
  isErased(subject: string, seq: number): Promise<boolean> {
    return this.reading(subject, async (stored) => {
      if (!stored.head || stored.head.task) return !stored.head;
      const [event] = await this.contents.events(stored, seq - 1, 1);
      return Boolean(event?.erased);
    });
  }

  /** For an arrival that is marked as `awaited`. */
  async hasApplied(arrival: Arrival): Promise<boolean> {
    const receipt = this.db.partitionFor(subjectOf(arrival)).receipt(arrival.id);
    return (await this.db.use((redis) => redis.exists(receipt))) === 1;
  }

  /** Calls `listener` when a subject may have stopped: asked a question, ended or been lost. */
  onStop(subject: string, listener: () => void): () => void {
    return this.db.signals.on(stopsChannel(this.db), (stopped) => stopped === subject && listener());
  }

  async *everyStoredEvent(
    subject: string,
    afterSeq = 0,
    step = EVENTS_PER_READ,
  ): AsyncGenerator<StoredEvent> {
    for (let seq = afterSeq, isLast = false; !isLast;) {
      const page = await this.reading(subject, async (stored) => {
        const events = await this.contents.events(stored, seq, step);
        isLast = seq + events.length >= (stored.head?.seq ?? 0);
        return events;
      });
      yield* page;
      seq += page.length;
    }
  }

  /** An event as subscribers get it. Undefined if it has been erased, or its task has. */
  event(subject: string, seq: number): Promise<InboxEvent | undefined> {
    return this.reading(subject, async (stored) => {
      const [event] = await this.contents.events(stored, seq - 1, 1);
      if (!event || event.erased || !stored.head) return undefined;
      const fill = await this.contents.filler(stored, [event]);
      return this.#withTask(subject, stored.head.about, fill(event));
    });
  }

  #withTask(subject: string, about: About, event: StoredEvent): InboxEvent | Promise<InboxEvent | undefined> {
    if (!carriesTask(event.type)) return toEvent(about, event);
    return this.task(subject).then((task) => task && toEvent(about, event, task));
  }

  /** An event that is already at hand, as a subscriber gets it. Undefined if its task has been removed meanwhile. */
  async hydrate(subject: string, about: About, event: StoredEvent): Promise<InboxEvent | undefined> {
    if (event.erased) return undefined;
    return event.partsIn ? this.event(subject, event.seq) : this.#withTask(subject, about, event);
  }

  /** What became of the subject's pushes, responses and polls, newest first. */
  async log(subject: string): Promise<NotificationRecord[]> {
    const entries = await this.reading(subject, (stored) => this.contents.list(stored, 'log'));
    const log = entries.reverse().map((entry) => decodeLogEntry(subject, entry));
    if (!log.some(({ verdict }) => verdict === 'quarantined')) return log;
    const bodies = await readQuarantined(this.db, subject);
    return log.map((entry) => (bodies.has(entry.id) ? { ...entry, update: bodies.get(entry.id) } : entry));
  }

  /** Drops a record that cannot be read, so that the rest of its subject can be removed. */
  async dropDamagedHead(subject: string): Promise<void> {
    const head = this.db.partitionFor(subject).head(subject);
    await this.db.use((redis) => redis.hdel(head, 'head', 'about'));
  }
}
