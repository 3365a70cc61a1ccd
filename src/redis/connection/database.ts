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
import { checkServer } from './check-server.js';
import { connect, type Client, type Manner } from './connect.js';
import { faultOf, unavailable } from './faults.js';
import { agreeOnFormat, OldProcessesError } from './format.js';
import { missingPermission, requireCommands } from './permissions.js';
import { PartitionKeys, partitionOf, RegistryKeys } from './keys.js';
import { Nodes, readInfo } from './nodes.js';
import { Pulse } from './pulse.js';
import { Replicas } from './replicas.js';
import { Args, scriptSources, type Command, type ScriptName } from './scripts.js';
import { Signals } from './signals.js';
import { SizeLimit } from './size-limit.js';

export { unavailable };

/** A hash field, and what it must still hold for a write to go through. */
export type Guard = [hash: string, field: string, expected: string | null];

const results = new Unpackr({ useRecords: false, int64AsType: 'number' });

const RETRY_MS = 250;
const FIRST_TRY_MS = 5000;
const PULSE_MS = 1000;

/** The connection to Redis, and the way to its keys. It may be used before Redis is up: calls then fail at once. */
export class Database {
  readonly registry: RegistryKeys;
  readonly signals: Signals;
  readonly replicas: Replicas;
  readonly sizeLimit: SizeLimit;
  readonly tempo = new Tempo();
  /** Redis has been reached, and its data is in the present format. */
  isOpen = false;
  /** For BullMQ. Everything else goes through `use`. */
  readonly client: Client;
  /** Resolves once Redis has been reached and its data accepted. Rejects if it never can be. */
  readonly opened: Promise<void>;
  /** Like `opened`, but also resolves when a first try finds Redis away. */
  readonly tried: Promise<void>;

  readonly #address: RedisAddress;
  readonly #settings: Settings;
  readonly #clients: Client[] = [];
  readonly #nodes: Nodes;
  readonly #closing = new AbortController();
  readonly #reconnectListeners = new Set<() => void>();
  readonly #pulse: Pulse;
  readonly #report: (fault: unknown) => void;
  readonly #reportDamage: (fault: unknown) => void;
  readonly #reportWait: (fault: unknown) => void;
  #pulsing: Loop | undefined;
  #partitions: PartitionKeys[] | undefined;
  #fault = 'not connected yet';
  /** Why this Redis can never be opened. */
  #refusal: unknown;
  #serverChecked = false;
  #awaitingSlots = false;

  constructor(address: RedisAddress, settings: Settings, log: Logger, migrate: () => Promise<void>) {
    this.#address = address;
    this.#settings = settings;
    this.#report = faultReporter(log, 'Cannot reach Redis; trying again');
    this.#reportDamage = faultReporter(log, 'A key in Redis is damaged; restore or delete it');
    this.#reportWait = faultReporter(log, 'Waiting to upgrade the data in Redis');
    this.#pulse = new Pulse(this, log);
    this.registry = new RegistryKeys(settings.keyPrefix);
    this.signals = new Signals(() => this.connect('patient'), this.tempo);
    this.client = this.connect('prompt');
    this.#nodes = new Nodes(this.client, address, settings);
    this.replicas = new Replicas(this.#nodes, () => this.#slots, settings.replicaWaitMs, log);
    this.sizeLimit = new SizeLimit(this.#nodes);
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
      this.#pulsing?.wake();
    });

    const failedOnce = new AbortController();
    this.opened = this.#open(migrate, () => failedOnce.abort());
    this.opened.catch((error: unknown) => (this.#refusal = this.closed ? undefined : error));
    this.tried = Promise.race([this.opened, sleep(FIRST_TRY_MS, failedOnce.signal)]).finally(() =>
      failedOnce.abort(),
    );
  }

  #noteFault(error: unknown): void {
    this.#fault = messageOf(error);
    this.#report(this.#fault);
  }

  async #open(migrate: () => Promise<void>, onFailure: () => void): Promise<void> {
    const { keyPrefix, partitions } = this.#settings;
    while (!this.closed) {
      try {
        if (!this.#serverChecked) await checkServer(this.#address, this.#settings, this.#closing.signal);
        this.#serverChecked = true;
        await pollFor(async () => this.closed || this.client.status === 'ready' || undefined, FIRST_TRY_MS);
        const { time } = await this.#pulse.read();
        await requireCommands(this);
        const { partitions: length, epoch, isMigrating } = await agreeOnFormat(this, partitions);
        this.#partitions ??= Array.from({ length }, (_, index) => new PartitionKeys(keyPrefix, index));
        this.#pulse.epoch = { id: epoch, seenAt: time };
        this.#pulsing ??= new Loop(PULSE_MS, () => this.#checkPulse(), this.#report, this.tempo);
        if (isMigrating) {
          this.#fault = 'its data is being upgraded';
          await migrate();
        }
        this.isOpen = true;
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

  async #checkPulse(): Promise<void> {
    // The connection reports its own outage.
    if (this.client.status !== 'ready' || this.closed) return;
    void this.replicas.count();
    await this.#pulse.check(this.layout.length);
  }

  /** Names the data in Redis. It stays the same through a restore, and changes when Redis has lost the data. */
  get epoch(): string {
    return this.#pulse.epoch.id;
  }

  /** Redis's time, in ms. It decides what is due. */
  now(): number {
    return this.#pulse.clock.now();
  }

  /** Calls `listener` when Redis has lost our data, with the last time that it had it. Returns the function that stops this. */
  onDataLoss(listener: (since: number) => void): () => void {
    this.#pulse.lossListeners.add(listener);
    return () => void this.#pulse.lossListeners.delete(listener);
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

  get isRefused(): boolean {
    return this.#refusal !== undefined;
  }

  get isConnected(): boolean {
    return this.isOpen && this.client.status === 'ready';
  }

  /** The partitions, even during a migration. Only that and the queue may use them then. */
  get layout(): PartitionKeys[] {
    if (!this.#partitions) throw this.#refusal ?? unavailable(this.#fault);
    return this.#partitions;
  }

  get partitions(): PartitionKeys[] {
    if (!this.isOpen) throw this.#refusal ?? unavailable(this.#fault);
    return this.layout;
  }

  get #slots(): { base: string }[] {
    return [this.registry, ...(this.#partitions ?? [])];
  }

  partitionFor(subject: string, partitions = this.partitions): PartitionKeys {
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

  /** Runs commands, of `bytes` if they may be large. A failure is `redis_unavailable` if it is worth trying again. */
  async use<T>(work: (redis: Client) => Promise<T>, bytes = 0): Promise<T> {
    if (this.closed) throw new InboxError('closed', 'The inbox is closed');
    if (this.#refusal) throw this.#refusal;
    if (!this.#serverChecked || this.client.status !== 'ready') throw unavailable(this.#fault);
    try {
      return await work(this.client);
    } catch (error) {
      // Whatever failed is then soon tried again.
      this.tempo.stir();
      this.sizeLimit.noteFailure(bytes);
      throw faultOf(error, this.client.status === 'ready');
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
  async script<T>(name: ScriptName, keys: { base: string }, args: Args, ...binary: Buffer[]): Promise<T> {
    const buffers = [args.pack(), ...binary];
    const bytes = buffers.reduce((sum, { length }) => sum + length, 0);
    const checking = this.sizeLimit.check(keys, bytes);
    if (checking) await checking;
    return this.use(async (redis) => {
      const commands = redis as unknown as Record<string, (...args: unknown[]) => Promise<Buffer>>;
      const packed = await commands[`inbox_${name}Buffer`]!(keys.base, `${keys.base}-`, ...buffers);
      const [result, fault] = results.unpack(packed) as [T, string?];
      if (fault) this.#reportDamage(fault);
      return result;
    }, bytes);
  }

  /** Runs commands on one slot atomically, unless a guard no longer holds. */
  async write(keys: { base: string }, commands: Command[], guards: Guard[] = []): Promise<boolean> {
    const args = new Args(guards.length);
    for (const [hash, field, expected] of guards) args.add(hash, field, expected ?? '');
    return (await this.script<number>('write', keys, args.commands(commands))) === 1;
  }

  /** The `INFO` fields of each primary. None if this user may not run it, or the host has turned it off. */
  info(section: string): Promise<Record<string, string | undefined>[]> {
    return this.use((client) => readInfo(client, section));
  }

  close(): void {
    this.#closing.abort();
    void this.#pulsing?.stop();
    this.#nodes.close();
    for (const client of this.#clients) client.disconnect();
  }
}
