import { faultReporter } from '../../config/logger.js';
import type { Logger } from '../../config/options.js';
import type { Settings } from '../../config/settings.js';
import type { Clock } from '../../scheduling/clock.js';
import type { Runner } from '../../scheduling/runner.js';
import type { Client } from './connect.js';
import type { Connection } from './connection.js';
import { unavailable } from './faults.js';
import { PartitionKeys, partitionOf, RegistryKeys } from './keys.js';
import { readInfo, type Slot } from './nodes.js';
import { Replicas } from './replicas.js';
import { Args, defineScripts, runScript, type Command, type ScriptName } from './scripts.js';
import { Signals } from './signals.js';
import { SizeLimit } from './size-limit.js';

/** A hash field, and what it must still hold for a write to go through. */
export type Guard = [hash: string, field: string, expected: string | null];

/** Commands that run together, and only while their guards hold. */
export interface Write {
  commands: Command[];
  guards: Guard[];
}

/** One write that does all that these do. */
export function together(writes: Write[]): Write {
  return {
    commands: writes.flatMap(({ commands }) => commands),
    guards: writes.flatMap(({ guards }) => guards),
  };
}

/** What the stores work with: the inbox's keys, and the ways to read and write them. `Liveness` opens it. */
export class Database {
  readonly registry: RegistryKeys;
  readonly clock: Clock;
  readonly signals: Signals;
  readonly replicas: Replicas;
  readonly sizeLimit: SizeLimit;
  /** Redis has been reached, and its data is in the present format. */
  isOpen = false;
  /** Names the data in Redis. It stays the same through a restore, and changes when Redis has lost the data. */
  epoch = '';
  readonly #keyPrefix: string;
  readonly #reportDamage: (fault: unknown) => void;
  #partitions: PartitionKeys[] | undefined;

  constructor(
    readonly connection: Connection,
    { keyPrefix, replicaWaitMs }: Settings,
    runner: Runner,
    log: Logger,
  ) {
    this.#keyPrefix = keyPrefix;
    this.#reportDamage = faultReporter(log, 'A key in Redis is damaged; restore or delete it');
    this.registry = new RegistryKeys(keyPrefix);
    this.clock = runner.clock;
    this.signals = new Signals(() => connection.connect('patient'), runner);
    this.replicas = new Replicas(connection.nodes, () => this.slots, replicaWaitMs, log);
    this.sizeLimit = new SizeLimit(connection.nodes);
    defineScripts(connection.client);
  }

  now(): number {
    return this.clock.now();
  }

  get isConnected(): boolean {
    return this.isOpen && this.connection.isReady;
  }

  setLayout(length: number): void {
    this.#partitions ??= Array.from({ length }, (_, index) => new PartitionKeys(this.#keyPrefix, index));
  }

  /** The partitions, even during a migration. Only that and the queue may use them then. */
  get layout(): PartitionKeys[] {
    if (!this.#partitions) throw this.connection.refusal ?? unavailable(this.connection.fault);
    return this.#partitions;
  }

  get partitions(): PartitionKeys[] {
    if (!this.isOpen) throw this.connection.refusal ?? unavailable(this.connection.fault);
    return this.layout;
  }

  get slots(): Slot[] {
    return [this.registry, ...(this.#partitions ?? [])];
  }

  partitionFor(subject: string, partitions = this.partitions): PartitionKeys {
    return partitions[partitionOf(subject, partitions.length)] as PartitionKeys;
  }

  /** Runs commands, of `bytes` if they may be large. A failure is `redis_unavailable` if it is worth trying again. */
  use<T>(work: (redis: Client) => Promise<T>, bytes = 0): Promise<T> {
    return this.connection.use(work, () => this.sizeLimit.noteFailure(bytes));
  }

  hget(hash: string, field: string): Promise<string | null> {
    return this.use((redis) => redis.hget(hash, field));
  }

  /** Makes the same read in every partition at once. */
  async inPartitions<T>(read: (redis: Client, keys: PartitionKeys) => Promise<T>): Promise<T[]> {
    const { partitions } = this;
    return this.use((redis) => Promise.all(partitions.map((keys) => read(redis, keys))));
  }

  /** The fields of a hash or the members of a sorted set, a page at a time. Some may come twice. */
  async *scan(command: 'hscan' | 'zscan', key: string): AsyncGenerator<string[]> {
    let cursor = '0';
    do {
      const [next, pairs] = await this.use((redis) => redis[command](key, cursor, 'COUNT', 200));
      yield pairs.filter((_, index) => index % 2 === 0);
      cursor = next;
    } while (cursor !== '0');
  }

  /** Resolves if every node that holds some of our keys answers. */
  async ping(): Promise<void> {
    const slots = [this.registry, ...this.partitions];
    await this.use((redis) => Promise.all(slots.map((keys) => redis.exists(keys.counters()))));
  }

  /** `binary` goes beside the arguments, since Redis's MessagePack has no type for bytes. */
  async script<T>(name: ScriptName, slot: Slot, args: Args, ...binary: Buffer[]): Promise<T> {
    const buffers = [args.pack(), ...binary];
    const bytes = buffers.reduce((sum, { length }) => sum + length, 0);
    const checking = this.sizeLimit.check(slot, bytes);
    if (checking) await checking;
    const run = (redis: Client): Promise<[T, string?]> => runScript(redis, name, slot, buffers, this.clock);
    const [result, damage] = await this.use(run, bytes);
    if (damage) this.#reportDamage(damage);
    return result;
  }

  /** Runs commands on one slot atomically, unless a guard no longer holds. */
  async write(slot: Slot, commands: Command[], guards: Guard[] = []): Promise<boolean> {
    const args = new Args(guards.length);
    for (const [hash, field, expected] of guards) args.add(hash, field, expected ?? '');
    return (await this.script<number>('write', slot, args.commands(commands))) === 1;
  }

  /** A full Redis runs a script only if its first write is a removal. So this first removes a key that never exists. */
  writeEvenIfFull(slot: Slot, commands: Command[], guards?: Guard[]): Promise<boolean> {
    return this.write(slot, [['UNLINK', `${slot.base}-`], ...commands], guards);
  }

  /** Writes in a subject's partition, unless the subject has changed since it was read. */
  writeIfUnchanged(
    { subject, version }: { subject: string; version: string },
    commands: Command[],
  ): Promise<boolean> {
    const keys = this.partitionFor(subject);
    return this.write(keys, commands, [[keys.head(subject), 'version', version]]);
  }

  /** The `INFO` fields of each primary. None if this user may not run it, or the host has turned it off. */
  info(section: string): Promise<Record<string, string | undefined>[]> {
    return this.use((client) => readInfo(client, section));
  }
}
