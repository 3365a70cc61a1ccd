import { faultReporter } from '../../config/logger.js';
import type { Logger } from '../../config/options.js';
import type { RedisAddress } from '../../config/redis-url.js';
import type { Settings } from '../../config/settings.js';
import { InboxError } from '../../support/errors.js';
import { messageOf } from '../../support/text.js';
import { checkServer } from './check-server.js';
import { connect, type Client, type Manner } from './connect.js';
import { faultOf, unavailable } from './faults.js';
import { Nodes } from './nodes.js';

/** The clients of one Redis. They may be used before it is up: calls then fail at once, and say why. */
export class Connection {
  /** For BullMQ. Everything else goes through `use`. */
  readonly client: Client;
  readonly nodes: Nodes;
  readonly report: (fault: unknown) => void;
  /** Why Redis cannot be used just now. */
  fault = 'not connected yet';
  /** Why it can never be used. */
  refusal: unknown;
  readonly #clients: Client[] = [];
  readonly #closing = new AbortController();
  #isChecked = false;

  constructor(
    readonly address: RedisAddress,
    private readonly settings: Settings,
    log: Logger,
  ) {
    this.report = faultReporter(log, 'Cannot reach Redis; trying again');
    this.client = this.connect('prompt');
    this.nodes = new Nodes(this.client, address, settings);
    this.client.on('error', (error: Error & { lastNodeError?: Error }) => {
      // Until then, the check knows the cause better.
      if (this.#isChecked) this.noteFault(error.lastNodeError ?? error);
    });
  }

  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  get isReady(): boolean {
    return this.client.status === 'ready';
  }

  noteFault(error: unknown): void {
    this.report((this.fault = messageOf(error)));
  }

  /** Throws if the server cannot be reached, or is of no use to us. Nothing is sent to it before this has passed. */
  async check(): Promise<void> {
    if (!this.#isChecked) await checkServer(this.address, this.settings, this.closing);
    this.#isChecked = true;
  }

  /** Another client, which closes with the rest. */
  connect(manner: Manner): Client {
    const client = connect(this.address, this.settings, manner);
    // The main client reports the same outage.
    client.on('error', () => undefined);
    // Every queue and subscriber adds a listener. 0 would mean "no limit", but BullMQ adds to this number.
    client.setMaxListeners(10_000);
    this.#clients.push(client);
    return client;
  }

  /** Runs commands. A failure is `redis_unavailable` if it is worth trying again. */
  async use<T>(work: (redis: Client) => Promise<T>, onFailure: () => void): Promise<T> {
    if (this.closing.aborted) throw new InboxError('closed', 'The inbox is closed');
    if (this.refusal) throw this.refusal;
    if (!this.#isChecked || !this.isReady) throw unavailable(this.fault);
    try {
      return await work(this.client);
    } catch (error) {
      onFailure();
      throw faultOf(error, this.isReady);
    }
  }

  close(): void {
    this.#closing.abort();
    this.nodes.close();
    for (const client of this.#clients) client.disconnect();
  }
}
