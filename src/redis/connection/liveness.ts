import { faultReporter } from '../../config/logger.js';
import type { Logger } from '../../config/options.js';
import { backoff } from '../../scheduling/backoff.js';
import type { Pace } from '../../scheduling/clock.js';
import type { Runner } from '../../scheduling/runner.js';
import { TIMINGS } from '../../scheduling/timings.js';
import { pollFor, sleep } from '../../support/async.js';
import { InboxError } from '../../support/errors.js';
import type { Database } from './database.js';
import { agreeOnFormat, OldProcessesError } from './format.js';
import { missingPermission, requireCommands } from './permissions.js';
import { Args } from './scripts.js';

interface Options {
  runner: Runner;
  log: Logger;
  partitions: number | undefined;
  migrate: () => Promise<void>;
}

/** Opens the database, and then tells when Redis is back from an outage or has lost the data. */
export class Liveness {
  /** Resolves once Redis has been reached and its data accepted. Rejects if it never can be. */
  readonly opened: Promise<void>;
  /** Like `opened`, but also resolves when a first try finds Redis away. */
  readonly tried: Promise<void>;
  readonly #listeners = { reconnect: new Set<() => void>(), 'data-loss': new Set<() => void>() };
  #isAwaitingSlots = false;
  #pace: string | false = false;

  constructor(
    private readonly db: Database,
    private readonly options: Options,
  ) {
    const { connection } = db;
    connection.client.on('ready', () => this.#noteReconnect());
    connection.client.on('-node', () => void this.#awaitSlots());

    const failedOnce = new AbortController();
    this.opened = this.#open(() => failedOnce.abort());
    this.opened.catch(
      (error: unknown) => (connection.refusal = connection.closing.aborted ? undefined : error),
    );
    this.tried = Promise.race([this.opened, sleep(TIMINGS.redis.startTimeoutMs, failedOnce.signal)]).finally(
      () => failedOnce.abort(),
    );
  }

  /** Returns the function that stops listening. */
  on(event: 'reconnect' | 'data-loss', listener: () => void): () => void {
    this.#listeners[event].add(listener);
    return () => void this.#listeners[event].delete(listener);
  }

  async #open(onFailure: () => void): Promise<void> {
    const { connection } = this.db;
    const reportWait = faultReporter(this.options.log, 'Waiting to upgrade the data in Redis');
    for (let tries = 0; !connection.closing.aborted; tries += 1) {
      try {
        return await this.#tryToOpen();
      } catch (error) {
        if (connection.closing.aborted) break;
        if (error instanceof OldProcessesError) reportWait((connection.fault = error.message));
        else if (!(error instanceof InboxError)) connection.noteFault(error);
        else if (error.code !== 'redis_unavailable') throw error;
        else if (/NOPERM|ACL failure/.test(error.message)) throw missingPermission(error.message);
        else connection.report(error);
        onFailure();
        await sleep(backoff(tries, TIMINGS.redis.reconnect), connection.closing);
      }
    }
    throw new InboxError('closed', 'The inbox was closed before Redis could be reached');
  }

  async #tryToOpen(): Promise<void> {
    const db = this.db;
    const { connection } = db;
    await connection.check();
    const isSettled = async (): Promise<true | undefined> =>
      connection.closing.aborted || connection.isReady || undefined;
    await pollFor(isSettled, TIMINGS.redis.startTimeoutMs);
    await this.#syncClock();
    await requireCommands(db);
    const { partitions, epoch, isMigrating } = await agreeOnFormat(db, this.options.partitions);
    db.setLayout(partitions);
    db.epoch = epoch;
    if (isMigrating) {
      connection.fault = 'its data is being upgraded';
      await this.options.migrate();
    }
    db.isOpen = true;
  }

  /** Resolves to the epoch of the data, if Redis has any. */
  async #syncClock(): Promise<string | false> {
    const db = this.db;
    const { epoch, pace } = await db.clock.sync(async () => {
      const [time, epoch, pace] = await db.script<[number, string | false, string | false]>(
        'pulse',
        db.registry,
        new Args(),
      );
      return { time, epoch, pace };
    });
    // Only an inbox whose clock a test has set listens for the next change.
    if (pace && !this.#pace) db.signals.on(db.registry.clockChannel(), (next) => this.#setPace(next));
    if (pace) this.#setPace(pace);
    return epoch;
  }

  #setPace(json: string): void {
    if (json === this.#pace) return;
    this.db.clock.pace = JSON.parse((this.#pace = json)) as Pace;
    this.options.runner.pollAll();
  }

  /** For tests. Other processes follow at once if the clock had been moved, even by 0, when they started. */
  async moveClock(ms: number): Promise<void> {
    const { registry, clock } = this.db;
    const pace = JSON.stringify({ ...clock.pace, movedMs: clock.pace.movedMs + ms } satisfies Pace);
    await this.db.write(registry, [
      ['HSET', registry.meta(), 'pace', pace],
      ['PUBLISH', registry.clockChannel(), pace],
    ]);
    await this.#syncClock();
  }

  /** Keeps the clock right, counts the replicas, and notices when Redis was flushed or has come back empty. */
  async check(): Promise<void> {
    const db = this.db;
    void db.replicas.count();
    const [known, found] = [db.epoch, await this.#syncClock()];
    if (found === known) return;
    db.epoch = found || (await agreeOnFormat(db, db.layout.length)).epoch;
    this.options.log.error(
      {},
      "Redis has lost the inbox's data, agents and webhooks included. Restore it, or add them again",
    );
    this.#emit('data-loss');
  }

  #emit(event: 'reconnect' | 'data-loss'): void {
    this.options.runner.pollAll();
    for (const listener of this.#listeners[event]) listener();
  }

  #noteReconnect(): void {
    if (!this.db.isOpen) return;
    this.options.log.info({}, 'Redis is back');
    this.db.signals.renew();
    this.#emit('reconnect');
  }

  /** A cluster's client stays ready when it loses a node. That outage ends when each of our slots answers. */
  async #awaitSlots(): Promise<void> {
    const { connection } = this.db;
    if (this.#isAwaitingSlots) return;
    this.#isAwaitingSlots = true;
    // If the whole connection goes, its own `ready` tells of the end.
    for (let tries = 0; this.db.isConnected && !connection.closing.aborted; tries += 1) {
      try {
        await this.db.ping();
        this.#noteReconnect();
        break;
      } catch (error) {
        if (!connection.closing.aborted) connection.report(error);
        await sleep(backoff(tries, TIMINGS.redis.reconnect), connection.closing);
      }
    }
    this.#isAwaitingSlots = false;
  }
}
