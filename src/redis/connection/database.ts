import { Cluster, type Redis } from 'ioredis';
import { Unpackr } from 'msgpackr';
import { faultReporter } from '../../config/logger.js';
import type { Logger } from '../../config/options.js';
import type { Settings } from '../../config/settings.js';
import { InboxError } from '../../support/errors.js';
import { pollFor, sleep } from '../../support/async.js';
import { Loop } from '../../support/loop.js';
import { Tempo } from '../../support/tempo.js';
import { messageOf } from '../../support/text.js';
import type { RedisAddress } from '../../config/redis-url.js';
import { checkServer, lacksInfo } from './check-server.js';
import { connect, type Client, type Manner } from './connect.js';
import { Clock } from './clock.js';
import { agreeOnFormat, OldProcessesError } from './format.js';
import { missingPermission, requireCommands } from './permissions.js';
import { PartitionKeys, partitionOf, RegistryKeys } from './keys.js';
import { Args, scriptSources, type Command, type ScriptName } from './scripts.js';
import { Signals } from './signals.js';

/** A hash field, and what it must still hold for a write to go through. */
export type Guard = [hash: string, field: string, expected: string | null];

const results = new Unpackr({ useRecords: false, int64AsType: 'number' });

const RETRY_MS = 250;
const FIRST_TRY_MS = 5000;
const PULSE_MS = 1000;
/** Errors that damaged data causes. They are no outage: waiting does not end them. */
const DAMAGE = /WRONGTYPE|is not an integer|user_script:\d+: (attempt to|bad argument|too many)/;

export function unavailable(cause: string): InboxError {
  // Redis may quote a command's arguments, which can be an agent's content.
  return new InboxError('redis_unavailable', `Redis is unavailable: ${cause.split(', with args')[0]}`);
}

/** The connection to Redis, and the way to its keys. It may be used before Redis is up: calls then fail at once. */
export class Database {
  readonly registry: RegistryKeys;
  readonly signals: Signals;
  readonly tempo = new Tempo();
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
  readonly #lossListeners = new Set<(since: number) => void>();
  readonly #clock = new Clock();
  readonly #log: Logger;
  readonly #report: (fault: unknown) => void;
  readonly #reportDamage: (fault: unknown) => void;
  readonly #reportWait: (fault: unknown) => void;
  #pulse: Loop | undefined;
  /** Names the data in Redis, and when it was last seen to be there. */
  #epoch = { id: '', seenAt: 0 };
  #partitions: PartitionKeys[] | undefined;
  #fault = 'not connected yet';
  #serverChecked = false;
  #awaitingSlots = false;

  constructor(address: RedisAddress, settings: Settings, log: Logger) {
    this.#address = address;
    this.#settings = settings;
    this.#report = faultReporter(log, 'Cannot reach Redis; trying again');
    this.#reportDamage = faultReporter(log, 'A key in Redis is damaged; restore or delete it');
    this.#reportWait = faultReporter(log, 'Waiting to upgrade the data in Redis');
    this.#log = log;
    this.registry = new RegistryKeys(settings.keyPrefix);
    this.signals = new Signals(() => this.connect('patient'), this.tempo);
    this.client = this.connect('prompt');
    for (const [name, lua] of scriptSources())
      this.client.defineCommand(`inbox_${name}`, { lua, numberOfKeys: 2 });

    this.client.on('error', (error: Error & { lastNodeError?: Error }) => {
      // Until then, the check knows the cause better.
      if (this.#serverChecked) this.#noteFault(error.lastNodeError ?? error);
    });
    this.client.on('ready', () => this.#notifyReconnect());
    this.client.on('-node', () => void this.#awaitSlots());
    this.onReconnect(() => {
      log.info({}, 'Redis is back');
      this.tempo.stir();
      this.signals.renew();
      this.#pulse?.wake();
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
        const { time } = await this.#readPulse();
        await requireCommands(this);
        const { partitions: length, epoch } = await agreeOnFormat(this, partitions);
        this.#partitions = Array.from({ length }, (_, index) => new PartitionKeys(keyPrefix, index));
        this.#epoch = { id: epoch, seenAt: time };
        this.#pulse = new Loop(PULSE_MS, () => this.#checkPulse(), this.#report, this.tempo);
        return;
      } catch (error) {
        if (this.closed) break;
        if (error instanceof OldProcessesError) this.#reportWait((this.#fault = error.message));
        else if (!(error instanceof InboxError)) this.#noteFault(error);
        else if (error.code !== 'redis_unavailable') throw error;
        else if (/NOPERM|ACL failure/.test(error.message)) throw missingPermission(error.message);
        else this.#report(error);
        onFailure();
        await sleep(RETRY_MS, this.#closing.signal);
      }
    }
    throw new InboxError('closed', 'The inbox was closed before Redis could be reached');
  }

  #readPulse(): Promise<{ time: number; epoch: string | false }> {
    return this.#clock.sync(async () => {
      const [time, epoch] = await this.script<[number, string | false]>('pulse', this.registry, new Args());
      return { time, epoch };
    });
  }

  /** Keeps the clock right, and notices when Redis is flushed or comes back empty. */
  async #checkPulse(): Promise<void> {
    // The connection reports its own outage.
    if (!this.isConnected || this.closed) return;
    const { time, epoch } = await this.#readPulse();
    const { id, seenAt } = this.#epoch;
    this.#epoch = { id: epoch || (await agreeOnFormat(this, this.partitions.length)).epoch, seenAt: time };
    if (epoch === id) return;
    this.#log.error(
      {},
      "Redis has lost the inbox's data, agents and webhooks included. Restore it, or add them again",
    );
    for (const listener of this.#lossListeners) listener(seenAt);
  }

  /** Names the data in Redis. It stays the same through a restore, and changes when Redis has lost the data. */
  get epoch(): string {
    return this.#epoch.id;
  }

  /** Redis's time, in ms. It decides what is due. */
  now(): number {
    return this.#clock.now();
  }

  /** Calls `listener` when Redis has lost our data, with the last time that it had it. Returns the function that stops this. */
  onDataLoss(listener: (since: number) => void): () => void {
    this.#lossListeners.add(listener);
    return () => void this.#lossListeners.delete(listener);
  }

  #notifyReconnect(): void {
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
        this.#notifyReconnect();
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
    // Every queue and subscriber adds a listener. 0 would mean "no limit", but BullMQ adds to this number.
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
      // Whatever failed is then soon tried again.
      this.tempo.stir();
      const cause = messageOf(error);
      throw DAMAGE.test(cause)
        ? new InboxError('internal', `The data in Redis is damaged: ${cause}`)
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
   * `binary` goes beside the arguments, since Redis's MessagePack has no type for bytes.
   */
  script<T>(name: ScriptName, keys: { base: string }, args: Args, ...binary: Buffer[]): Promise<T> {
    return this.use(async (redis) => {
      const commands = redis as unknown as Record<string, (...args: unknown[]) => Promise<Buffer>>;
      const packed = await commands[`inbox_${name}Buffer`]!(
        keys.base,
        `${keys.base}-`,
        args.pack(),
        ...binary,
      );
      const [result, fault] = results.unpack(packed) as [T, string?];
      if (fault) this.#reportDamage(fault);
      return result;
    });
  }

  /** Runs commands on one slot atomically, unless a guard no longer holds. */
  async write(keys: { base: string }, commands: Command[], guards: Guard[] = []): Promise<boolean> {
    const args = new Args(guards.length);
    for (const [hash, field, expected] of guards) args.add(hash, field, expected ?? '');
    return (await this.script<number>('write', keys, args.commands(commands))) === 1;
  }

  /** The `INFO` fields of each primary. None if this user may not run it, or the host has turned it off. */
  async info(section: string): Promise<Record<string, string | undefined>[]> {
    const texts = await this.use((client) => {
      const nodes: Redis[] = client instanceof Cluster ? client.nodes('master') : [client];
      return Promise.all(nodes.map((node) => node.info(section))).catch((error: unknown) => {
        if (lacksInfo(error)) return [];
        throw error;
      });
    });
    return texts.map((text) => Object.fromEntries(text.split('\r\n').map((line) => line.split(':', 2))));
  }

  close(): void {
    this.#closing.abort();
    void this.#pulse?.stop();
    for (const client of this.#clients) client.disconnect();
  }
}
