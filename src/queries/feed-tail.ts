import type { FeedEntry, FeedPosition } from '../redis/stores/subjects/feed.js';
import { perInbox, type Runtime } from '../runtime.js';

/** `gap`: some entries before these were missed. */
type Listener = (entries: FeedEntry[], gap: boolean) => void;

/** Reads the feed once for all of a process's streams, while there are any. */
class FeedTail {
  readonly #listeners = new Set<Listener>();
  #reading: { started: Promise<unknown>; stop(): void } | undefined;

  #start({ store: { db, feed }, runner, closing }: Runtime): {
    started: Promise<unknown>;
    stop(): void;
  } {
    let position: FeedPosition | undefined;
    const started = feed.end().then((end) => (position = end));
    const step = async (): Promise<void> => {
      while (db.isConnected && !closing.aborted) {
        const { entries, gap, hasMore } = await feed.after(position ?? (await started));
        position = entries.at(-1)?.position ?? position;
        if (entries.length > 0) for (const listener of this.#listeners) listener(entries, gap);
        if (!hasMore) return;
      }
    };
    const loop = runner.start({
      name: 'feed',
      failure: 'Cannot read the feed of events; trying again',
      listen: ({ wake }) => db.partitions.map((keys) => db.signals.on(keys.eventsChannel(), wake)),
      run: step,
    });
    const stop = (): void => {
      closing.removeEventListener('abort', stop);
      void loop.stop();
    };
    closing.addEventListener('abort', stop);
    return { started, stop };
  }

  /** Once this resolves, `listener` gets every new entry. Resolves to the function that stops this. */
  async listen(runtime: Runtime, listener: Listener): Promise<() => void> {
    const { started } = (this.#reading ??= this.#start(runtime));
    this.#listeners.add(listener);
    const stop = (): void => {
      if (!this.#listeners.delete(listener) || this.#listeners.size > 0) return;
      this.#reading?.stop();
      this.#reading = undefined;
    };
    await started.catch((error: unknown) => {
      stop();
      throw error;
    });
    return stop;
  }
}

const tails = perInbox(() => new FeedTail());

export function listenToFeed(runtime: Runtime, listener: Listener): Promise<() => void> {
  return tails(runtime).listen(runtime, listener);
}
