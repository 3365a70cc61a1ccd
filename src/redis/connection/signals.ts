import type { Tempo } from '../../support/tempo.js';
import type { Client } from './connect.js';

type Listener = (message: string) => void;

/** Wake-ups between processes. They are hints only: whoever listens also looks for itself now and then. */
export class Signals {
  readonly #connect: () => Client;
  readonly #listeners = new Map<string, Set<Listener>>();
  readonly #tempo: Tempo;
  #client: Client | undefined;

  constructor(connect: () => Client, tempo: Tempo) {
    this.#tempo = tempo;
    this.#connect = connect;
  }

  /** Returns the function that stops listening. */
  on(channel: string, listener: Listener): () => void {
    this.#client ??= this.#open();
    let listeners = this.#listeners.get(channel);
    if (!listeners) {
      this.#listeners.set(channel, (listeners = new Set()));
      this.#subscribe([channel]);
    }
    listeners.add(listener);
    return () => void listeners.delete(listener);
  }

  /** Subscribes again. A cluster's client does not retry a subscription that failed while a node was away. */
  renew(): void {
    this.#subscribe([...this.#listeners.keys()]);
  }

  /** An outage is followed by `renew`, and a user without channels is warned at start. */
  #subscribe(channels: string[]): void {
    this.#client?.subscribe(...channels).then(
      () => (this.#tempo.hasSignals = true),
      () => (this.#tempo.hasSignals = false),
    );
  }

  /** Tells this process's own listeners, without the trip through Redis. */
  emit(channel: string, message: string): void {
    this.#tempo.stir();
    for (const listener of this.#listeners.get(channel) ?? []) listener(message);
  }

  #open(): Client {
    const client = this.#connect();
    client.on('message', (channel: string, message: string) => this.emit(channel, message));
    // Signals may have been missed while it was away.
    client.on('ready', () => this.#tempo.stir());
    return client;
  }
}
