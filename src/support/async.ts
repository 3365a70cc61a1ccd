import { setTimeout as delay } from 'node:timers/promises';
import { backoff } from '../scheduling/backoff.js';
import { TIMINGS } from '../scheduling/timings.js';

/** Resolves after `ms`, or as soon as `signal` aborts. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  // The only rejection is the abort.
  await delay(ms, undefined, { signal }).catch(() => undefined);
}

/** Calls `find` again and again, soon at first, until it finds something. Undefined if time runs out. */
export async function pollFor<T>(find: () => Promise<T | undefined>, ms: number): Promise<T | undefined> {
  const deadline = performance.now() + ms;
  for (let tries = 0; ; tries += 1) {
    const found = await find();
    if (found !== undefined || performance.now() >= deadline) return found;
    await sleep(backoff(tries, TIMINGS.runner.wait));
  }
}

/** A wait that can be cut short. If `notify` comes while nobody waits, the next wait ends at once. */
export class Notifier {
  #notified = new AbortController();

  readonly notify = (): void => this.#notified.abort();

  async wait(ms: number): Promise<void> {
    await sleep(ms, this.#notified.signal);
    if (this.#notified.signal.aborted) this.#notified = new AbortController();
  }
}

/** For a module that is loaded at its first use. Each `import()` would resolve its path again. */
export function lazily<T>(load: () => Promise<T>): () => Promise<T> {
  let loading: Promise<T> | undefined;
  return () => (loading ??= load());
}
