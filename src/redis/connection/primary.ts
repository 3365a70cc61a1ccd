import type { Redis } from 'ioredis';
import type { Logger } from '../../config/options.js';
import { TIMINGS } from '../../scheduling/timings.js';
import { sleep } from '../../support/async.js';
import { Batcher } from '../../support/batcher.js';
import { messageOf } from '../../support/text.js';
import { faultOf, lacksCommand, unavailable } from './faults.js';

export interface PrimaryOptions {
  /** The main connection to this server. */
  node: Redis;
  /** Opens another. */
  connect: () => Redis;
  /** A key on this server. Throws if the main client no longer sends its commands here. */
  markerKey: () => string;
  waitMs: number;
  log: Logger;
}

interface Replication {
  /** Changes when a server is promoted or restarted. Empty if INFO is not allowed. */
  id: string;
  online: number;
}

/** Hosts and proxies refuse INFO and WAIT in words of their own. */
const isRefusal = (error: unknown): boolean =>
  lacksCommand(error) || faultOf(error, true).code === 'internal';

const fieldOf = (info: string, name: string): string =>
  new RegExp(`^${name}:(\\S+)`, 'm').exec(info)?.[1] ?? '';

/**
 * One primary and its replicas, for as long as the main connection to it lasts.
 *
 * WAIT blocks its connection, and counts only that connection's writes. So it runs on a connection of its own,
 * behind a write of a marker: a replica that has the marker has all that the primary took before it.
 */
export class Primary {
  /** How many replicas a write waits for. That is all that answer, since any of them may be the one promoted. */
  awaited = 0;
  #most = 0;
  #online = 0;
  #id: string | undefined;
  #countedAt = -Infinity;
  #counting: Promise<void> | undefined;
  #isAdmitting = false;
  /** Runs from a WAIT that fell short, until the replicas answer or are given up. */
  #recovering: Promise<void> | undefined;
  #lacksInfo = false;
  /** Trials have their own connection, so that a slow replica on trial holds up no write. */
  readonly #connections: { writes?: Redis; trials?: Redis } = {};
  readonly #waits = new Batcher<void>(() => this.#waitOnce());

  constructor(private readonly options: PrimaryOptions) {}

  /** How many replicas it has had, and now goes on without. */
  get missing(): number {
    return this.#most - this.awaited;
  }

  /** A replica has stopped answering, and it is too soon to tell whether it has taken over. */
  get isInDoubt(): boolean {
    return this.#recovering !== undefined;
  }

  /** Whether one of its replicas may have been promoted: one has left, or they have not been counted lately. */
  get mayBeReplaced(): boolean {
    // Before the first count, it is not even known whether there are replicas.
    if (this.#id === undefined) return true;
    return this.awaited > 0 && (this.#online < this.awaited || !this.#isCountRecent);
  }

  get #isCountRecent(): boolean {
    return performance.now() - this.#countedAt < TIMINGS.redis.replicasFreshMs;
  }

  /** Undefined if the last count is recent. */
  refresh(): Promise<void> | undefined {
    return this.#isCountRecent ? undefined : this.count();
  }

  count(): Promise<void> {
    return (this.#counting ??= this.#count().finally(() => (this.#counting = undefined)));
  }

  /** Resolves once the replicas have all that the primary has now, or have been given up. Throws if it is replaced. */
  async confirm(isPatient: boolean): Promise<void> {
    while (this.awaited > 0) {
      await this.#waits.add();
      if (!this.#recovering) return;
      if (!isPatient) throw unavailable('a replica does not answer');
      await this.#recovering;
    }
  }

  close(): void {
    for (const redis of Object.values(this.#connections)) redis.disconnect();
  }

  #connection(use: 'writes' | 'trials'): Redis {
    const open = this.#connections[use];
    return open && open.status !== 'end' ? open : (this.#connections[use] = this.options.connect());
  }

  /** Throws if the server is no longer a primary. */
  async #readReplication(): Promise<Replication> {
    const { node } = this.options;
    try {
      if (!this.#lacksInfo) {
        const info = await node.info('replication');
        if (fieldOf(info, 'role') === 'slave') throw unavailable('the primary has become a replica');
        const online = info.match(/^slave\d+:.*state=online/gm)?.length ?? 0;
        return { id: fieldOf(info, 'master_replid'), online };
      }
      await node.ping();
      // A WAIT for no replica answers at once, with how many there are. A replica refuses it.
      return { id: '', online: await this.#connection('trials').wait(0, 1) };
    } catch (error) {
      if (!isRefusal(error)) throw error;
      if (this.#lacksInfo) return { id: '', online: 0 };
      this.#lacksInfo = true;
      return this.#readReplication();
    }
  }

  async #count(): Promise<void> {
    // An answer that is read after a freeze says nothing of the time in between.
    const askedAt = performance.now();
    const { id, online } = await this.#readReplication();
    this.#online = online;
    if (id !== this.#id) {
      // A process that starts in the middle of a failover finds no replica. The marker says that there was one.
      const marker = await this.options.node.get(this.options.markerKey());
      const [markedId, marked] = marker?.split(' ') ?? [];
      this.#most = this.awaited = Math.max(online, markedId === id ? Number(marked) : 0);
      this.#id = id;
      if (this.awaited > 0) void this.#waits.add();
    } else if (online < this.awaited) {
      // Starts the wait for a failover now, so that the next push of a quiet inbox need not wait.
      void this.#waits.add();
    } else if (online > this.awaited && !this.#isAdmitting) {
      this.#isAdmitting = true;
      void this.#admit(online).finally(() => (this.#isAdmitting = false));
    }
    this.#countedAt = askedAt;
  }

  /** Writes the marker, and waits for `count` replicas. Resolves to how many have it, or to why that is unknown. */
  async #mark(use: 'writes' | 'trials', count: number): Promise<{ answered: number; error?: unknown }> {
    try {
      const redis = this.#connection(use);
      const [, answered] = await Promise.all([
        redis.set(this.options.markerKey(), `${this.#id} ${this.awaited}`),
        redis.wait(count, this.options.waitMs),
      ]);
      return { answered };
    } catch (error) {
      return { answered: 0, error };
    }
  }

  /** A replica that is new or back is waited for once it has answered in time. One that is still loading has not. */
  async #admit(online: number): Promise<void> {
    const { answered } = await this.#mark('trials', online);
    if (answered <= this.awaited) return;
    this.awaited = answered;
    this.#most = Math.max(this.#most, answered);
    this.options.log.info({ replicas: answered }, "Writes wait for Redis's replicas");
    await this.#mark('trials', 0);
  }

  /** Never rejects. If a replica falls short, `#recovering` is set when this ends. */
  async #waitOnce(): Promise<void> {
    const { awaited } = this;
    if (this.#recovering || (await this.#mark('writes', awaited)).answered >= awaited) return;
    const recovering = this.#recover();
    this.#recovering = recovering;
    // In a later iteration of the event loop, so that all who waited for this WAIT see that it fell short.
    const end = (): void => void setImmediate(() => (this.#recovering = undefined));
    recovering.then(end, end);
  }

  async #recover(): Promise<void> {
    const { markerKey, log } = this.options;
    const id = this.#id;
    const giveUpAt = performance.now() + TIMINGS.redis.failoverShowsMs;
    for (; ; await sleep(TIMINGS.runner.retry.firstMs)) {
      // Only a WAIT that begins after that time may give up: this process may have been frozen since an earlier one.
      const isLast = performance.now() >= giveUpAt;
      const { awaited } = this;
      const { answered, error } = await this.#mark('writes', awaited);
      if (answered >= awaited) return;
      markerKey();
      if ((await this.#readReplication()).id !== id) throw unavailable('the primary has changed');
      if (!isLast && !lacksCommand(error)) continue;
      this.awaited = answered;
      log.warn(
        { replicas: answered, missing: this.missing, error: error && messageOf(error) },
        'A replica of Redis does not answer. Going on without it, so a failover to it would lose writes',
      );
      await this.#mark('writes', 0);
      return;
    }
  }
}
