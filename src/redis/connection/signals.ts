import type { Runner } from '../../scheduling/runner.js';
import type { Client } from './connect.js';

type Listener = (message: string) => void;

/** Wake-ups between processes. They are hints only: whoever listens also polls now and then. */
export class Signals {
  readonly #listeners = new Map<string, Set<Listener>>();
  #client: Client | undefined;

  constructor(
    private readonly connect: () => Client,
    private readonly runner: Runner,
  ) {}

  /** Returns the function that stops listening. */
  on(channel: string, listener: Listener): () => void {
    this.#client ??= this.connect()
      .on('message', (from: string, message: string) => this.emit(from, message))
      .on('ready', () => this.renew());
    let listeners = this.#listeners.get(channel);
    if (!listeners) {
      this.#listeners.set(channel, (listeners = new Set()));
      if (this.#client.status === 'ready') this.#subscribe([channel]);
    }
    listeners.add(listener);
    return () => void listeners.delete(listener);
  }

  /** Subscribes again. A cluster's client does not retry a subscription that failed while a node was away. */
  renew(): void {
    this.#subscribe([...this.#listeners.keys()]);
  }

  /** Signals from before the subscription have been missed. An outage is followed by `renew`. */
  #subscribe(channels: string[]): void {
    const settle = (hasSignals: boolean) => (): void => {
      this.runner.hasSignals = hasSignals;
      this.runner.pollAll();
    };
    this.#client?.subscribe(...channels).then(settle(true), settle(false));
  }

  /** Tells this process's own listeners, without the round trip through Redis. */
  emit(channel: string, message: string): void {
    for (const listener of this.#listeners.get(channel) ?? []) listener(message);
  }
}
