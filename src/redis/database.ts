import { Cluster, type Redis } from 'ioredis';
import { unpack } from 'msgpackr';
import { faultReporter } from '../config/logger.js';
import type { Logger } from '../config/options.js';
import type { Settings } from '../config/settings.js';
import { InboxError } from '../errors.js';
import { pollFor, sleep } from '../support/async.js';
import { messageOf } from '../support/text.js';
import type { RedisAddress } from '../config/redis-url.js';
import { checkServer } from './check-server.js';
import { connect, type Client, type Manner } from './connect.js';
import { agreeOnFormat } from './format.js';
import { PartitionKeys, partitionOf, RegistryKeys } from './keys.js';
import { Args, scriptSources, type Command, type ScriptName } from './scripts.js';
import { Signals } from './signals.js';

/** A hash field, and what it must still hold for a write to go through. */
export type Guard = [hash: string, field: string, expected: string | null];

const RETRY_MS = 250;
const FIRST_TRY_MS = 5000;
/** Lua's own errors, as on damaged data. Trying again for ever would block a partition. */
const RECURRING = /user_script:\d+: (attempt to|bad argument|too many)/;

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
  readonly #reconnectListeners = new Set<() => void>();
  readonly #report: (fault: unknown) => void;
  #partitions: PartitionKeys[] | undefined;
  #fault = 'not connected yet';
  #serverChecked = false;
  #awaitingSlots = false;

  constructor(address: RedisAddress, settings: Settings, log: Logger) {
    this.#address = address;
    this.#settings = settings;
    this.#report = faultReporter(log, 'Cannot reach Redis; trying again');
    this.registry = new RegistryKeys(settings.keyPrefix);
    this.signals = new Signals(() => this.connect('patient'));
    this.client = this.connect('prompt');
    for (const [name, lua] of scriptSources())
      this.client.defineCommand(`inbox_${name}`, { lua, numberOfKeys: 2 });

    this.client.on('error', (error: Error & { lastNodeError?: Error }) => {
      // Until then, the check knows the cause better.
      if (this.#serverChecked) this.#noteFault(error.lastNodeError ?? error);
    });
    this.client.on('ready', () => this.#announceReconnect());
    this.client.on('-node', () => void this.#awaitSlots());
    this.onReconnect(() => {
      log.info({}, 'Redis is back');
      this.signals.renew();
      // It may have come back empty.
      agreeOnFormat(this, this.partitions.length).catch(this.#report);
    });

    const failedOnce = new AbortController();
    this.opened = this.#open(() => failedOnce.abort());
    this.tried = Promise.race([this.opened, sleep(FIRST_TRY_MS, failedOnce.signal)]).finally(() =>
      failedOnce.abort(),
    );
  }

  #noteFault(error: unknown): void {
    this.#fault = messageOf(error);
    this.#report(this.#fault);
  }

  async #open(onFailure: () => void): Promise<void> {
    const { keyPrefix, partitions } = this.#settings;
    while (!this.closed) {
      try {
        if (!this.#serverChecked) await checkServer(this.#address, this.#settings, this.#closing.signal);
        this.#serverChecked = true;
        await pollFor(async () => this.closed || this.client.status === 'ready' || undefined, FIRST_TRY_MS);
        const count = await agreeOnFormat(this, partitions);
        this.#partitions = Array.from({ length: count }, (_, index) => new PartitionKeys(keyPrefix, index));
        return;
      } catch (error) {
        if (this.closed) break;
        if (!(error instanceof InboxError)) this.#noteFault(error);
        else if (error.code === 'redis_unavailable') this.#report(error);
        else throw error;
        onFailure();
        await sleep(RETRY_MS, this.#closing.signal);
      }
    }
    throw new InboxError('closed', 'The inbox was closed before Redis could be reached');
  }

  #announceReconnect(): void {
    if (this.isOpen) for (const listener of this.#reconnectListeners) listener();
  }

  /** A cluster's client stays ready when it loses a node. That outage ends when each of our slots answers. */
  async #awaitSlots(): Promise<void> {
    if (this.#awaitingSlots) return;
    this.#awaitingSlots = true;
    // If the whole connection goes, its own `ready` tells of the end.
    while (this.isConnected && !this.closed) {
      try {
        await this.ping();
        this.#announceReconnect();
        break;
      } catch (error) {
        if (!this.closed) this.#report(error);
        await sleep(RETRY_MS, this.#closing.signal);
      }
    }
    this.#awaitingSlots = false;
  }

  get closed(): boolean {
    return this.#closing.signal.aborted;
  }

  get isCluster(): boolean {
    return this.#address.topology === 'cluster';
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
    this.#reconnectListeners.add(listener);
    return () => void this.#reconnectListeners.delete(listener);
  }

  /** Runs commands. A failure is `redis_unavailable`, which is worth trying again, unless it would recur. */
  async use<T>(work: (redis: Client) => Promise<T>): Promise<T> {
    if (this.closed) throw new InboxError('closed', 'The inbox is closed');
    if (!this.#serverChecked || this.client.status !== 'ready') throw unavailable(this.#fault);
    try {
      return await work(this.client);
    } catch (error) {
      const cause = messageOf(error);
      throw RECURRING.test(cause)
        ? new InboxError('internal', `A script failed in Redis: ${cause}`)
        : unavailable(cause);
    }
  }

  /** Resolves if every node that holds some of our keys answers. */
  async ping(): Promise<void> {
    const slots = [this.registry, ...this.partitions];
    await this.use((redis) => Promise.all(slots.map((keys) => redis.exists(keys.counters()))));
  }

  /**
   * Runs a script on the slot of `keys`. It declares two keys that never exist, which makes a cluster refuse it
   * while that slot is being moved. With one, it would run on the new node and see only what had got there.
   */
  script<T>(name: ScriptName, keys: { base: string }, args: Args): Promise<T> {
    return this.use(async (redis) => {
      const commands = redis as unknown as Record<string, (...args: unknown[]) => Promise<Buffer>>;
      return unpack(await commands[`inbox_${name}Buffer`]!(keys.base, `${keys.base}-`, args.pack())) as T;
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
