// To add timed work:
//   1. Name a sorted set in `redis/connection/keys.ts`.
//   2. In the write that makes something due, add the commands of `dueCommands(db, set, member, time)`.
//   3. Describe the work as a `DueWork`, or as a `chore` if it simply repeats, and list it in `workers/index.ts`.
// The runner sleeps until a member is due, leases it to one worker, backs off, and reports the work's health by name.
import { isPassing } from '../redis/connection/outage.js';
import type { DueSet } from '../redis/stores/schedule/due-sets.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import type { Running } from '../support/running.js';
import { backoff, backoffByAge } from './backoff.js';
import type { Lease } from './leases.js';
import type { Loop, LoopSpec } from './loop.js';
import { TIMINGS } from './timings.js';

export interface DueWork extends Pick<LoopSpec, 'name' | 'failure'> {
  sets: DueSet[];
  /** How many members one process works on at a time. */
  concurrency: number;
  /** How many it begins in a second, on average. By default there is no limit. */
  perSecond?: number;
  /** A run lasts for as long as its task does, so nobody waits for it to end. */
  isLasting?: boolean;
  /** A member that is added whenever its set is empty. */
  seed?: string;
  /**
   * Resolves to when the member is due again, or to Infinity to remove it. If it resolves to nothing or throws, and no
   * write has moved the member, that is due again when its lease has run out. So the work must be safe to repeat.
   */
  run(member: string, context: DueContext): Promise<number | void>;
}

export interface DueContext {
  set: DueSet;
  /** Aborts when the process stops, or the lease is lost. */
  signal: AbortSignal;
  /** How long the member has been due. */
  lateMs: number;
}

/** Work that one worker does every so often. */
export function chore(
  { store: { db } }: Runtime,
  { name, failure, everyMs }: Pick<DueWork, 'name' | 'failure'> & { everyMs: number },
  run: (signal: AbortSignal) => Promise<unknown>,
): DueWork {
  const sets = [{ slot: db.registry, key: db.registry.chore(name), afterMs: everyMs }];
  const repeat: DueWork['run'] = async (_member, { signal }) => {
    await run(signal);
    return db.now() + everyMs;
  };
  return { name, failure, sets, concurrency: 1, seed: name, run: repeat };
}

/** The next members would meet the same fault. */
const stopsAll = (error: unknown): boolean =>
  isPassing(error) ||
  (error instanceof InboxError && ['archive_unavailable', 'overloaded'].includes(error.code));

/** Does one kind of due work in this process. */
export class DueWorker implements Running {
  readonly #loop: Loop;
  /** When each set is next known to have something due. */
  readonly #dueAt: Map<DueSet, number>;
  /** By set and member. */
  readonly #runs = new Map<string, { lease: Lease; finished: Promise<void> }>();
  #pause = { earlier: 0, until: 0 };
  #nextTakeAt = 0;

  constructor(
    private readonly runtime: Runtime,
    private readonly work: DueWork,
  ) {
    const { name, failure, sets } = work;
    const { afterMs } = sets[0] ?? {};
    this.#dueAt = new Map(sets.map((set) => [set, Infinity]));
    this.#loop = runtime.runner.start({
      name,
      failure,
      // Such a set sends no signals. It is polled before a new member can come due.
      pollMs: afterMs === undefined ? undefined : backoffByAge(afterMs, TIMINGS.storage.owedRetry),
      listen: () => sets.map((set) => runtime.store.dueSets.onDue(set.key, (at) => this.#expect(set, at))),
      isBusy: () => !work.isLasting && this.#runs.size > 0,
      run: (isPoll) => this.#takeDue(isPoll),
    });
  }

  #expect(set: DueSet, at: number): void {
    this.#dueAt.set(set, Math.min(this.#dueAt.get(set) as number, at));
    this.#loop.wakeAt(this.#nextAt());
  }

  get #free(): number {
    return this.work.concurrency - this.#runs.size;
  }

  /** When this process can next take something that is due at `dueAt`. */
  #nextAt(dueAt = Math.min(...this.#dueAt.values())): number {
    return this.#free > 0 ? Math.max(dueAt, this.#pause.until, this.#nextTakeAt) : Infinity;
  }

  /** Starts what is due, the longest due first. Resolves to when more will be. */
  async #takeDue(isPoll: boolean): Promise<number> {
    const { db, dueSets } = this.runtime.store;
    const { sets, seed, perSecond = Infinity } = this.work;
    const faults: unknown[] = [];
    // One damaged set, or one node that is away, must not hold up the other sets.
    const noteFault = (error: unknown): void => void faults.push(error);
    const peek = async (set: DueSet): Promise<void> => this.#expect(set, await dueSets.nextDue(set, seed));
    if (isPoll) await Promise.all(sets.map((set) => peek(set).catch(noteFault)));

    const take = async (set: DueSet): Promise<void> => {
      this.#dueAt.set(set, Infinity);
      const { taken, until, nextAt } = await dueSets.take(
        set,
        Math.min(this.#free, Math.ceil(perSecond / 4)),
      );
      this.#nextTakeAt = db.now() + Math.floor((1000 * taken.length) / perSecond);
      for (const [member, dueAt] of taken) this.#start(set, member, until, db.now() - dueAt);
      this.#expect(set, nextAt);
    };
    for (const [set, at] of [...this.#dueAt].sort(([, a], [, b]) => a - b))
      if (this.#nextAt(at) <= db.now()) await take(set).catch(noteFault);
    if (faults.length > 0) throw faults[0];
    return this.#nextAt();
  }

  #start(set: DueSet, member: string, until: number, lateMs: number): void {
    const id = `${set.key} ${member}`;
    // A write has made the member due again while it was being worked on. The new run follows the old.
    const earlier = this.#runs.get(id);
    earlier?.lease.abort();
    const lease = this.runtime.leases.hold(set, member, until);
    const finished = Promise.resolve(earlier?.finished)
      .then(() => this.#run(member, lease, { set, signal: lease.signal, lateMs }))
      .finally(() => {
        if (this.#runs.get(id)?.lease === lease) this.#runs.delete(id);
        this.#loop.wakeAt(this.#nextAt());
      });
    this.#runs.set(id, { lease, finished });
  }

  async #run(member: string, lease: Lease, context: DueContext): Promise<void> {
    const { db } = this.runtime.store;
    try {
      const again = lease.signal.aborted ? db.now() : ((await this.work.run(member, context)) ?? undefined);
      await lease.end(again);
      if (again !== undefined) this.#expect(context.set, again);
      this.#pause = { earlier: 0, until: 0 };
    } catch (error) {
      await lease.end();
      this.#loop.report(error);
      const { earlier, until } = this.#pause;
      if (stopsAll(error) && until <= db.now())
        this.#pause = { earlier: earlier + 1, until: db.now() + backoff(earlier, TIMINGS.runner.pause) };
    }
  }

  async stop(): Promise<void> {
    await this.#loop.stop();
    for (const { lease } of this.#runs.values()) lease.abort();
    await Promise.all(Array.from(this.#runs.values(), ({ finished }) => finished));
  }
}
