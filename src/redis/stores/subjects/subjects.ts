import type { Part } from '../../../protocol/model.js';
import { Batcher } from '../../../support/batcher.js';
import { InboxError } from '../../../support/errors.js';
import { parseStored } from '../../../support/objects.js';
import { MAX_PAGE_BYTES } from '../../../support/paging.js';
import { subjectOf, type Arrival } from '../../../tasks/arrival.js';
import { carriesTask, type InboxEvent } from '../../../tasks/events.js';
import type { About, Head, StoredEvent } from '../../../tasks/head.js';
import type { NotificationRecord, TaskRecord } from '../../../tasks/records.js';
import { toEvent, toTaskRecord, withoutContent, withParts } from '../../../tasks/views.js';
import type { Database } from '../../connection/database.js';
import type { PartitionKeys } from '../../connection/keys.js';
import { Args } from '../../connection/scripts.js';
import type { Reader } from '../deliveries/deliveries.js';
import { bookkeeping, commitSubjects, stopsChannel, type Commit, type CommitResult } from './commit.js';
import { Packs, type Pack } from './packs.js';
import { readSubjects, type ReadRequest, type StoredSubject } from './read.js';

function withPack(stored: StoredSubject, { parts, history }: Pack): StoredSubject {
  const joined = parts.map(([artifactId, chunks]) => [artifactId, `[${chunks.join()}]`] as const);
  return {
    ...stored,
    parts: new Map(joined.map(([artifactId, json]) => [artifactId, (JSON.parse(json) as Part[][]).flat()])),
    history: parseStored(history) ?? [],
    bytes: joined.reduce((sum, [, json]) => sum + json.length, stored.bytes + (history ?? '').length),
  };
}

/** Everything that is stored under a subject: its record, its dedupe keys and its events. */
export class Subjects {
  readonly packs: Packs;
  readonly #db: Database;
  readonly #readers = new Map<PartitionKeys, Batcher<ReadRequest, StoredSubject | Error>>();

  constructor(db: Database) {
    this.#db = db;
    this.packs = new Packs(db);
  }

  readMany(keys: PartitionKeys, requests: ReadRequest[]): Promise<(StoredSubject | Error)[]> {
    return readSubjects(this.#db, keys, requests);
  }

  commit(keys: PartitionKeys, commits: Commit[]): Promise<CommitResult[]> {
    return commitSubjects(this.#db, keys, commits);
  }

  /** Reads that are asked for together share a trip. */
  async read(subject: string, content = false): Promise<StoredSubject> {
    const keys = this.#db.partitionFor(subject);
    let reader = this.#readers.get(keys);
    if (!reader) this.#readers.set(keys, (reader = new Batcher((requests) => this.readMany(keys, requests))));
    let stored: StoredSubject | Error | undefined;
    // A trip may leave this read for the next.
    while (!stored)
      stored = await reader.add(content ? { subject, parts: 'all', history: true } : { subject });
    if (stored instanceof Error) throw new InboxError('internal', stored.message);
    if (!content || !stored.packed) return stored;
    const { version, pack } = await this.packs.read(subject);
    return pack && version === stored.version ? withPack(stored, pack) : this.read(subject, content);
  }

  async head(subject: string): Promise<Head | undefined> {
    return (await this.read(subject)).head;
  }

  async task(subject: string, content = true): Promise<TaskRecord | undefined> {
    const stored = await this.read(subject, content);
    return stored.head && toTaskRecord(stored.head, stored);
  }

  /** For an arrival that is marked as `awaited`. */
  async hasApplied(arrival: Arrival): Promise<boolean> {
    const receipt = this.#db.partitionFor(subjectOf(arrival)).receipt(arrival.id);
    return (await this.#db.use((redis) => redis.exists(receipt))) === 1;
  }

  /** Calls `listener` when a subject may have stopped: asked a question, ended or been lost. */
  onStop(subject: string, listener: () => void): () => void {
    return this.#db.signals.on(stopsChannel(this.#db), (stopped) => stopped === subject && listener());
  }

  /** Up to `limit` events after `afterSeq`; fewer if they are large. */
  async storedEvents(subject: string, afterSeq: number, limit: number): Promise<StoredEvent[]> {
    const events = await this.packs.list(subject, 'events', {
      from: afterSeq,
      limit,
      maxBytes: MAX_PAGE_BYTES,
    });
    return events.map((json) => JSON.parse(json) as StoredEvent);
  }

  /** What became of the subject's pushes, responses and polls, newest first. */
  async log(subject: string): Promise<NotificationRecord[]> {
    const entries = await this.packs.list(subject, 'log');
    return entries.reverse().map((entry) => JSON.parse(entry) as NotificationRecord);
  }

  /** An event with its artifact's parts, which `artifact.completed` only points at, or without any. */
  async withContent(subject: string, stored: StoredEvent, content: boolean): Promise<StoredEvent> {
    if (!content) return withoutContent(stored);
    if (!stored.partsIn) return stored;
    const [fromSeq, toSeq] = stored.partsIn;
    const earlier: StoredEvent[] = [];
    for (let afterSeq = fromSeq - 1; afterSeq < toSeq;) {
      const page = await this.storedEvents(subject, afterSeq, toSeq - afterSeq);
      if (page.length === 0) throw new InboxError('not_found', 'The task has just been removed');
      for (const event of page)
        if (event.artifact?.artifactId === stored.artifact?.artifactId) earlier.push(event);
      afterSeq += page.length;
    }
    return withParts(stored, earlier);
  }

  /** The event as a subscriber gets it. Undefined if its task has been removed meanwhile. */
  async hydrate(
    subject: string,
    about: About,
    stored: StoredEvent,
    content = true,
  ): Promise<InboxEvent | undefined> {
    if (!carriesTask(stored.type)) {
      const whole = await this.withContent(subject, stored, content).catch((error: InboxError) => {
        if (error.code !== 'not_found') throw error;
      });
      return whole ? toEvent(about, whole) : undefined;
    }
    const task = await this.task(subject, content);
    return task && toEvent(about, stored, task);
  }

  async event(subject: string, seq: number, content = true): Promise<InboxEvent | undefined> {
    const keys = this.#db.partitionFor(subject);
    const [about, event] = await this.#db.use((redis) =>
      Promise.all([redis.hget(keys.head(subject), 'about'), redis.lindex(keys.events(subject), seq - 1)]),
    );
    const stored =
      parseStored<StoredEvent>(event) ??
      (about ? (await this.storedEvents(subject, seq - 1, 1))[0] : undefined);
    return about && stored ? this.hydrate(subject, JSON.parse(about) as About, stored, content) : undefined;
  }

  /** Drops a record that cannot be read, so that the rest of its subject can be removed. */
  async dropDamagedHead(subject: string): Promise<void> {
    const head = this.#db.partitionFor(subject).head(subject);
    await this.#db.use((redis) => redis.hdel(head, 'head', 'about'));
  }

  /** False if the subject has changed since it was read or, unless erasing, a subscriber is owed its events. */
  async remove(
    stored: StoredSubject,
    mode: 'check' | 'expire' | 'erase',
    { tombstoneMs = 0, readers = [] }: { tombstoneMs?: number; readers?: Reader[] },
  ): Promise<boolean> {
    const { subject, version, head } = stored;
    const keys = this.#db.partitionFor(subject);
    // These keys are also listed by name, in case the subject's head is gone.
    const unschedule = [keys.retained(), keys.resting(), keys.timers()].map((set) => ['ZREM', set, subject]);
    const commands = [...bookkeeping(keys, subject, head), ...unschedule];
    const args = new Args(subject, version, mode, tombstoneMs).commands(commands).add(readers.length);
    for (const { name, events } of readers) args.add(name, events.join(' '));
    return (await this.#db.script('remove', keys, args)) === 'done';
  }
}
