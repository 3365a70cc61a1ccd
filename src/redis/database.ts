import { Cluster, type Redis } from 'ioredis';
import { faultReporter } from '../config/logger.js';
import type { Logger } from '../config/options.js';
import type { Settings } from '../config/settings.js';
import { InboxError } from '../errors.js';
import { sleep } from '../support/async.js';
import { messageOf } from '../support/text.js';
import type { RedisAddress } from './address.js';
import { connect, type Client, type Manner } from './connect.js';
import { agreeOnFormat } from './format.js';
import { PartitionKeys, partitionOf, RegistryKeys } from './keys.js';
import { Args, scriptSources, type Arg, type Command, type ScriptName } from './scripts.js';
import { Signals } from './signals.js';

/** A hash field, and what it must still hold for a write to go through. */
export type Guard = [hash: string, field: string, expected: string | null];

const WRONG_CREDENTIALS = /WRONGPASS|NOAUTH|invalid password|without any password configured/;

export function unavailable(cause: string): InboxError {
  // Redis may quote a command's arguments, which can be an agent's content.
  return new InboxError('redis_unavailable', `Redis is unavailable: ${cause.split(', with args')[0]}`);
}

/** The connection to Redis, and the way to its keys. It may be used before Redis is up: calls then fail at once. */
export class Database {
  readonly registry: RegistryKeys;
  readonly signals: Signals;
  /** For BullMQ. Everything else goes through `use`. */
  readonly client: Client;
  /** Resolves once Redis has been reached and its data accepted. Rejects if it never can be. */
  readonly opened: Promise<void>;
  /** Like `opened`, but also resolves when a first try finds Redis away. */
  readonly tried: Promise<void>;

  readonly #address: RedisAddress;
  readonly #settings: Settings;
  readonly #clients: Client[] = [];
  readonly #closing = new AbortController();
  #partitions: PartitionKeys[] | undefined;
  #fault = 'not connected yet';

  constructor(address: RedisAddress, settings: Settings, log: Logger) {
    this.#address = address;
    this.#settings = settings;
    this.registry = new RegistryKeys(settings.keyPrefix);
    this.signals = new Signals(() => this.connect('patient'));
    this.client = this.connect('prompt');
    for (const [name, lua] of scriptSources())
      this.client.defineCommand(`inbox_${name}`, { lua, numberOfKeys: 1 });

    const report = faultReporter(log, 'Cannot reach Redis; trying again');
    this.client.on('error', (error: Error & { lastNodeError?: Error }) => {
      this.#fault = messageOf(error.lastNodeError ?? error);
      report(this.#fault);
    });
    this.opened = this.#open();
    const failedOnce = new Promise((resolve) => this.client.once('error', resolve));
    const gaveUp = Promise.race([failedOnce, sleep(5000, this.#closing.signal)]);
    this.tried = Promise.race([this.opened, gaveUp.then(() => this.#checkCredentials())]);
    this.client.on('ready', () => {
      if (!this.#partitions) return;
      log.info({}, 'Redis is back');
      // It may have come back empty.
      agreeOnFormat(this, this.#partitions.length).catch(report);
    });
  }

  #checkCredentials(): void {
    if (!WRONG_CREDENTIALS.test(this.#fault)) return;
    throw new InboxError(
      'invalid_setting',
      `REDIS_URL must hold the credentials that Redis expects: ${this.#fault}`,
    );
  }

  async #open(): Promise<void> {
    while (!this.closed) {
      try {
        const count = await agreeOnFormat(this, this.#settings.partitions);
        this.#partitions = Array.from(
          { length: count },
          (_, index) => new PartitionKeys(this.#settings.keyPrefix, index),
        );
        return;
      } catch (error) {
        if (!(error instanceof InboxError) || error.code !== 'redis_unavailable') throw error;
        this.#checkCredentials();
        await sleep(this.client.status === 'ready' ? 250 : 10, this.#closing.signal);
      }
    }
    throw new InboxError('closed', 'The inbox was closed before Redis could be reached');
  }

  get closed(): boolean {
    return this.#closing.signal.aborted;
  }

  get isCluster(): boolean {
    return this.client instanceof Cluster;
  }

  get isOpen(): boolean {
    return this.#partitions !== undefined;
  }

  get isConnected(): boolean {
    return this.isOpen && this.client.status === 'ready';
  }

  get partitions(): PartitionKeys[] {
    if (!this.#partitions) throw unavailable(this.#fault);
    return this.#partitions;
  }

  partitionFor(subject: string): PartitionKeys {
    const { partitions } = this;
    return partitions[partitionOf(subject, partitions.length)] as PartitionKeys;
  }

  /** Another connection, which closes with this one. */
  connect(manner: Manner): Client {
    const client = connect(this.#address, this.#settings, manner);
    // The main connection reports the same outage.
    client.on('error', () => undefined);
    // Every queue and subscriber listens. Not 0, which BullMQ would count up from.
    client.setMaxListeners(10_000);
    this.#clients.push(client);
    return client;
  }

  /** Calls `listener` each time that the connection comes back. Returns the function that stops this. */
  onReconnect(listener: () => void): () => void {
    this.client.on('ready', listener);
    return () => void this.client.off('ready', listener);
  }

  /** Runs commands, and turns any failure into `redis_unavailable`. */
  async use<T>(work: (redis: Client) => Promise<T>): Promise<T> {
    if (this.closed) throw new InboxError('closed', 'The inbox is closed');
    if (this.client.status !== 'ready') throw unavailable(this.#fault);
    try {
      return await work(this.client);
    } catch (error) {
      throw unavailable(messageOf(error));
    }
  }

  /** Runs a script on the slot of `keys`. */
  script<T>(name: ScriptName, keys: { base: string }, args: Args): Promise<T> {
    return this.use((redis) => {
      const commands = redis as unknown as Record<string, (args: Arg[]) => Promise<T>>;
      return commands[`inbox_${name}`]!([keys.base, ...args.values]);
    });
  }

  /** Runs commands on one slot atomically, unless a guard no longer holds. */
  async write(keys: { base: string }, commands: Command[], guards: Guard[] = []): Promise<boolean> {
    const args = new Args(guards.length);
    for (const [hash, field, expected] of guards) args.add(hash, field, expected ?? '');
    return (await this.script<number>('write', keys, args.commands(commands))) === 1;
  }

  /** The `INFO` fields of each primary. */
  async info(section: string): Promise<Record<string, string | undefined>[]> {
    const texts = await this.use((client) => {
      const nodes: Redis[] = client instanceof Cluster ? client.nodes('master') : [client];
      return Promise.all(nodes.map((node) => node.info(section)));
    });
    return texts.map((text) => Object.fromEntries(text.split('\r\n').map((line) => line.split(':', 2))));
  }

  close(): void {
    this.#closing.abort();
    for (const client of this.#clients) client.disconnect();
  }
}
