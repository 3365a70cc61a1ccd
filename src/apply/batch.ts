import { setImmediate as nextTurn } from 'node:timers/promises';
import { notePushHabit } from '../agents/push-habits.js';
import type { PartitionKeys } from '../redis/connection/keys.js';
import { isDamaged } from '../redis/connection/scripts.js';
import type { Commit } from '../redis/stores/subjects/commit.js';
import { MovedError } from '../redis/stores/subjects/contents.js';
import type { ReadRequest, StoredSubject } from '../redis/stores/subjects/read.js';
import type { Runtime } from '../runtime.js';
import { groupBy } from '../support/objects.js';
import { agentOf, subjectOf, type Arrival } from '../tasks/arrival.js';
import { withKeys, type KeyedArrival } from '../tasks/dedupe-keys.js';
import type { Origin } from '../tasks/draft.js';
import { fold, type Change, type RequestLinks } from '../tasks/fold.js';
import { partsNeeded } from '../tasks/needs.js';
import { isOver } from '../tasks/phase.js';
import { mayWait, parkUntilAnswered } from './answer-wait.js';
import { agentFor, readRequest } from './context.js';
import { takeLateNews } from './late-news.js';
import { hasHeadStart } from './head-start.js';
import { reportChange, reportUnapplied } from './report.js';

/** Redis does nothing else during a commit, and ingest waits for it. So a large batch is committed in pieces. */
const SUBJECTS_PER_COMMIT = 48;

/** The requests that began these arrivals' task, unless the task already knows its own. */
function originsOf(
  links: RequestLinks,
  { head, subject }: StoredSubject,
  arrivals: Arrival[],
): Promise<Map<string, Origin>> | undefined {
  if (head?.task?.messageId !== undefined) return undefined;
  const messageIds = arrivals.map(({ messageId }) => messageId).filter((id) => id !== undefined);
  return messageIds.length > 0 ? links.originsOf(agentOf(subject), [...new Set(messageIds)]) : undefined;
}

function unlessMoved(error: unknown): undefined {
  if (!(error instanceof MovedError)) throw error;
}

/** Some arrivals of one partition, on their way into their subjects' records. */
export class Batch {
  /** By subject, the arrivals that are yet to be applied. */
  readonly #pending: Map<string, KeyedArrival[]>;
  readonly #unparked = new Set<string>();

  constructor(
    private readonly runtime: Runtime,
    private readonly links: RequestLinks,
    private readonly keys: PartitionKeys,
    arrivals: Arrival[],
  ) {
    this.#pending = groupBy(arrivals.map(withKeys), subjectOf);
  }

  /** Reads, decides and commits. A subject that another writer changed meanwhile is tried again. */
  async apply(): Promise<void> {
    for (let mayUseCache = true; this.#pending.size > 0; mayUseCache = false) {
      const { cached, read } = await this.#read(mayUseCache);
      const live: StoredSubject[] = [];
      for (const stored of read) {
        if (stored instanceof Error) throw stored;
        if (stored.place === 'live') live.push(stored);
        // One at a time, since each holds a whole pack in memory.
        else await this.#takeLate(stored);
      }
      await this.#decideAndCommit(cached.concat(live), cached.length);
    }
  }

  /** Decides each piece while Redis commits the one before. The first `cachedCount` subjects have not been read. */
  async #decideAndCommit(subjects: StoredSubject[], cachedCount: number): Promise<void> {
    const pieces: Promise<void>[] = [];
    const failures: unknown[] = [];
    for (let from = 0; from < subjects.length; from += SUBJECTS_PER_COMMIT) {
      const deciding = subjects
        .slice(from, from + SUBJECTS_PER_COMMIT)
        .map((stored, index) => this.#decide(stored, from + index < cachedCount));
      const piece = Promise.all(deciding).then((commits) =>
        this.#commit(commits.filter((commit) => commit !== undefined)),
      );
      pieces.push(piece.catch((error: unknown) => void failures.push(error)));
      // Lets this piece go out, and the answers to earlier ones come in.
      if (from + SUBJECTS_PER_COMMIT < subjects.length) await nextTurn();
    }
    await Promise.all(pieces);
    if (failures.length > 0) throw failures[0];
  }

  async #read(mayUseCache: boolean): Promise<{ cached: StoredSubject[]; read: (StoredSubject | Error)[] }> {
    const { subjects } = this.runtime.store;
    const cached: StoredSubject[] = [];
    const unknown: ReadRequest[] = [];
    for (const [subject, own] of this.#pending) {
      const request = readRequest(subject, own);
      const known = mayUseCache && subjects.recent.get(request);
      if (known) cached.push(known);
      else unknown.push(request);
    }
    return { cached, read: unknown.length > 0 ? await subjects.readMany(this.keys, unknown) : [] };
  }

  /** Undefined if the subject needs no commit, or stays pending to be read again. */
  async #decide(stored: StoredSubject, isCached: boolean): Promise<Commit | undefined> {
    const { store } = this.runtime;
    const { subject } = stored;
    const own = this.#pending.get(subject) ?? [];
    const mayPark = !this.#unparked.has(subject) && mayWait(stored, own);
    if (mayPark && (await parkUntilAnswered(this.runtime, stored, own)))
      return void this.#pending.delete(subject);
    if (stored.parked && !this.#unparked.has(subject)) {
      this.#unparked.add(subject);
      this.#pending.set(subject, [...(await store.archived.parked(subject)).arrivals.map(withKeys), ...own]);
      return undefined;
    }
    const needed = partsNeeded(own, stored.artifacts);
    const held =
      needed.length === 0 ? stored : await store.contents.withParts(stored, needed).catch(unlessMoved);
    if (!held) return undefined;

    let change: Change | undefined;
    if (stored.erased) {
      await reportUnapplied(this.runtime, this.keys, own, {
        verdict: 'stale',
        reason: 'the task was erased',
      });
    } else {
      const agent = await agentFor(store, agentOf(subject), own);
      const origins = await originsOf(this.links, stored, own);
      change = fold(held, own, { now: store.db.now(), agent, origins });
    }
    // Only a commit checks what was cached, so anything else is decided again from a read.
    if (isCached && (!change || change.answered.length > 0)) return undefined;
    if (!change) return void this.#pending.delete(subject);
    // Before the commit: afterwards, a crash would leave no trace that this was still to do.
    if (change.answered.length > 0) await this.links.noteAnswers(change);
    return { stored, change, hasHeadStart: hasHeadStart(this.runtime, change) };
  }

  /**
   * Apply waits neither for the archive nor for room to unpack, since the whole partition would wait with it.
   * Such arrivals are parked, and later ones go behind them.
   */
  async #takeLate(stored: StoredSubject): Promise<void> {
    const { subject, place, parked } = stored;
    const own = this.#pending.get(subject) ?? [];
    const outcome = place === 'packed' && !parked ? await takeLateNews(this.runtime, stored, own) : 'waits';
    if (outcome === 'done' || (outcome === 'waits' && (await this.runtime.store.archived.park(stored, own))))
      this.#pending.delete(subject);
  }

  async #commit(commits: Commit[]): Promise<void> {
    if (commits.length === 0) return;
    const { handovers, store } = this.runtime;
    const results = await handovers.during(this.keys, commits.length, (offers) =>
      store.subjects.commit(this.keys, commits, offers),
    );
    const notes: Promise<unknown>[] = [];
    const ended = new Set<string>();
    for (const [index, { stored, change }] of commits.entries()) {
      if (results[index] !== 'committed') continue;
      this.#pending.delete(stored.subject);
      reportChange(this.runtime, change);
      const before = stored.head?.task;
      const after = change.head.task;
      if (after && isOver(after) && !(before && isOver(before))) ended.add(change.head.about.agent);
      const note = notePushHabit(this.runtime, stored.head, change.head);
      if (note) notes.push(note);
    }
    // A note that is lost only delays a queue or the withdrawal of a webhook, and the connection reports its own faults.
    if (ended.size > 0) store.requests.wakeQueues(ended).catch(() => undefined);
    await Promise.allSettled(notes);
    const failure = results.find(isDamaged);
    if (failure) throw new Error(`what Redis holds is damaged: ${failure.damaged}`);
  }
}
