import type { Client } from './connect.js';

type Listener = (message: string) => void;

/** Wake-ups between processes. They are hints only: whoever listens also looks for itself now and then. */
export class Signals {
  readonly #connect: () => Client;
  readonly #listeners = new Map<string, Set<Listener>>();
  #client: Client | undefined;

  constructor(connect: () => Client) {
    this.#connect = connect;
  }

  /** Returns the function that stops listening. */
  on(channel: string, listener: Listener): () => void {
    const client = (this.#client ??= this.#open());
    let listeners = this.#listeners.get(channel);
    if (!listeners) {
      this.#listeners.set(channel, (listeners = new Set()));
      // An outage is followed by `renew`, and a user without channels is warned at start.
      client.subscribe(channel).catch(() => undefined);
    }
    listeners.add(listener);
    return () => void listeners.delete(listener);
  }

  /** Subscribes again. A cluster's client does not retry a subscription that failed while a node was away. */
  renew(): void {
    // A failure is harmless here for the same reasons as in `on`.
    this.#client?.subscribe(...this.#listeners.keys()).catch(() => undefined);
  }

  /** Tells this process's own listeners, without the trip through Redis. */
  emit(channel: string, message: string): void {
    for (const listener of this.#listeners.get(channel) ?? []) listener(message);
  }

  #open(): Client {
    const client = this.#connect();
    client.on('message', (channel: string, message: string) => this.emit(channel, message));
    return client;
  }
}
