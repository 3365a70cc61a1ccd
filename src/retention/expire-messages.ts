// A context can get messages for ever, so the events of a subject with no task expire one by one.
import type { Store } from '../redis/store.js';
import type { StoredSubject } from '../redis/stores/subjects/read.js';
import { blankEvents, countExpired, readDebts } from '../redis/stores/subjects/removal.js';
import { newArrival } from '../tasks/arrival.js';
import { withKeys } from '../tasks/dedupe-keys.js';
import { withLabels, type About, type StoredEvent } from '../tasks/head.js';

/** One write empties no more events than this. */
const BATCH = 1000;

/** The keys that an event's message left: its content's, and its receipt, whose id is the event's tag. */
function dedupeKeysOf({ agent, taskId }: About, { message, source, tag = '' }: StoredEvent): string[] {
  if (!message) return [];
  const arrival = { ...newArrival(agent, source, { kind: 'message', taskId, message }), id: tag };
  const { receiptKeys, contentKeys } = withKeys(arrival);
  return [...receiptKeys, ...contentKeys];
}

/** Sorts a subject's events, in order, into those that go and those that stay. */
class Sorting {
  readonly expired: StoredEvent[] = [];
  oldestKept: StoredEvent | undefined;
  readonly keptLabels = new Set<string>();
  /** An event has been reached that is too young, or too many for one write. */
  #isPastExpired = false;
  /** Labels may go with the expired events, and only the later events can tell which. */
  hasExpiredLabels = false;

  constructor(
    public lastSeq: number,
    private readonly cutoff: number,
    private readonly isOwed: (seq: number) => boolean,
  ) {}

  take(event: StoredEvent): void {
    this.lastSeq = event.seq;
    if (event.erased) return;
    this.#isPastExpired ||= event.at > this.cutoff || this.expired.length === BATCH;
    if (!this.#isPastExpired && !this.isOwed(event.seq)) {
      this.expired.push(event);
      this.hasExpiredLabels ||= event.labels !== undefined;
      return;
    }
    this.oldestKept ??= event;
    for (const pair of withLabels([], event.labels ?? {})) this.keptLabels.add(pair);
  }

  get isDone(): boolean {
    return this.#isPastExpired && !this.hasExpiredLabels;
  }
}

/** Empties the events that are older than `cutoff` and owed to nobody. False if some that old are left. */
export async function expireMessages(store: Store, first: StoredSubject, cutoff: number): Promise<boolean> {
  const { db, subjects, health } = store;
  const { subject } = first;
  if (!first.head) return false;
  const { about } = first.head;
  const sorting = new Sorting(await countExpired(db, subject), cutoff, await readDebts(db, first));

  // A new message fails the write. The next try reads only what is new, so even a busy context gets done.
  for (let stored = first; ; stored = await subjects.read(subject)) {
    const { head } = stored;
    if (!head || head.task || head.about.uid !== about.uid) return false;
    for await (const event of subjects.everyStoredEvent(subject, sorting.lastSeq)) {
      sorting.take(event);
      if (sorting.isDone) break;
    }
    const { expired: events, keptLabels } = sorting;
    const oldestKept = sorting.oldestKept ?? { seq: sorting.lastSeq + 1, at: head.updatedAt };
    if (events.length === 0 && oldestKept.at <= cutoff) return false;

    const known = head.eventLabels ?? [];
    const eventLabels = sorting.hasExpiredLabels ? known.filter((pair) => keptLabels.has(pair)) : known;
    const dedupeKeys = events.flatMap((event) => dedupeKeysOf(about, event));
    if (!(await blankEvents(db, stored, { events, eventLabels, expiry: { dedupeKeys, oldestKept } })))
      continue;
    // A handler's error may quote a message that it later took.
    if (events.length > 0 && oldestKept.at > cutoff) await health.forget(subject);
    if (events.length < BATCH) return oldestKept.at > cutoff;
    return expireMessages(store, await subjects.read(subject), cutoff);
  }
}
