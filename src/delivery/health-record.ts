import type { Health } from '../redis/stores/deliveries/health.js';
import type { Runtime } from '../runtime.js';
import type { Loop } from '../scheduling/loop.js';
import { TIMINGS } from '../scheduling/timings.js';

/** A full Redis takes no writes, and the last few changes say all that matters. */
const MAX_UNSAVED = 20;

type Change = (health: Health) => Health;

const withChanges = (changes: Change[], health: Health = { failing: false }): Health =>
  changes.reduce((earlier, change) => change(earlier), health);

/** One process's copy of a subscriber's health. A change shows here at once, and the deliverer's loop stores it soon. */
export class HealthRecord {
  current = withChanges([]);
  /** When `sync` is next needed. */
  syncAt = Infinity;
  #unsaved: Change[] = [];
  #savedAt = 0;
  #lastSync = Promise.resolve();
  /** The stored error that was last checked against erasures. */
  #checkedError = '';

  constructor(
    private readonly runtime: Runtime,
    private readonly name: string,
    private readonly loop: Loop,
  ) {}

  change(change: Change): void {
    this.current = change(this.current);
    this.#unsaved = [...this.#unsaved.slice(-MAX_UNSAVED), change];
    this.noteChanged();
  }

  noteChanged(): void {
    this.syncAt = Math.min(this.syncAt, this.#savedAt + TIMINGS.delivery.saveHealthMs);
    this.loop.wakeAt(this.syncAt);
  }

  /** Stores this process's changes, and reads those of the others. */
  sync(): Promise<void> {
    // One at a time, or a change would be stored twice.
    const sync = (): Promise<void> => this.#sync();
    return (this.#lastSync = this.#lastSync.then(sync, sync));
  }

  async #sync(): Promise<void> {
    const { name } = this;
    const { store, log } = this.runtime;
    const changes = this.#unsaved;
    this.syncAt = Infinity;
    if (changes.length > 0) this.#savedAt = store.db.now();
    let wasDown = false;
    const isWanted = changes.length > 0 && (await store.subscribers.get(name));
    const stored = await store.health.update(name, (current) => {
      wasDown = current?.breaker !== undefined;
      return isWanted ? { next: { ...withChanges(changes, current), name } } : undefined;
    });
    this.#unsaved = this.#unsaved.filter((change) => !changes.includes(change));
    this.current = withChanges(this.#unsaved, stored);

    if (stored?.breaker && !wasDown)
      log.warn(
        { subscriber: name, error: stored.lastError?.message },
        'The endpoint is down or busy; it gets one call at a time',
      );
    if (wasDown && !stored?.breaker) log.info({ subscriber: name }, 'The endpoint is back');
    if (stored?.lastError) await this.#forgetIfErased(stored.lastError);
  }

  /** An erasure clears only the errors that are stored by then, and a handler in hand can fail later. */
  async #forgetIfErased({ subject, seq = 1, at }: NonNullable<Health['lastError']>): Promise<void> {
    const { subjects, health } = this.runtime.store;
    const error = `${subject} ${seq} ${at}`;
    if (error === this.#checkedError) return;
    if (await subjects.isErased(subject, seq)) await health.forget(subject);
    this.#checkedError = error;
  }
}
