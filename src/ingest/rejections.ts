import { MissedPushes } from '../recovery/sweeps.js';
import type { Tally } from '../redis/stores/notifications/log.js';
import type { StoredWebhook } from '../redis/stores/webhooks.js';
import type { Runtime } from '../runtime.js';
import type { Loop } from '../scheduling/loop.js';
import { TIMINGS } from '../scheduling/timings.js';
import type { InboxError } from '../support/errors.js';
import { uniqueId } from '../support/ids.js';
import type { Running } from '../support/running.js';
import { RateLimit } from '../support/rate-limit.js';
import { isoTime, truncate } from '../support/text.js';
import type { NotificationRecord } from '../tasks/records.js';
import { WrongCredentials } from './verify.js';

const ENTRIES_PER_SECOND = 50;
const LOG_LINES_PER_SECOND = 5;
/** While Redis is away, no more than this many entries wait. */
const MAX_WAITING = 200;

/** Counts every rejection of one kind but logs only some, so that a flood costs little. */
class Sampler {
  readonly #entries = new RateLimit();
  readonly #lines = new RateLimit();
  #logged: Tally[] = [];
  #counted = new Map<string | undefined, number>();

  /** Returns whether it deserves a line in the process's log too. */
  add(entry: NotificationRecord): boolean {
    const { agent } = entry;
    if (this.#logged.length < MAX_WAITING && this.#entries.take(ENTRIES_PER_SECOND)) {
      this.#logged.push({ agent, verdict: 'rejected', count: 1, entry });
    } else {
      this.#counted.set(agent, (this.#counted.get(agent) ?? 0) + 1);
    }
    return this.#lines.take(LOG_LINES_PER_SECOND);
  }

  take(): Tally[] {
    const counts = [...this.#counted].map(([agent, count]): Tally => ({ agent, verdict: 'rejected', count }));
    const tallies = [...this.#logged, ...counts];
    this.#logged = [];
    this.#counted = new Map();
    return tallies;
  }
}

/** Counts and logs refused pushes, and has their tasks fetched. */
export class Rejections implements Running {
  readonly missed: MissedPushes;
  readonly #verified = new Sampler();
  readonly #unverified = new Sampler();
  readonly #loop: Loop;

  constructor(private readonly runtime: Runtime) {
    this.missed = new MissedPushes(runtime);
    this.#loop = runtime.runner.start({
      name: 'refused-pushes',
      failure: 'Cannot record refused pushes; trying again',
      pollMs: TIMINGS.ingest.recordRefusalsMs,
      run: () => this.#flush(false),
    });
  }

  add(error: InboxError, webhook: StoredWebhook | undefined, verified: boolean): void {
    const refusal = error instanceof WrongCredentials ? error : undefined;
    const source: Partial<StoredWebhook> = webhook ?? refusal?.revoked ?? {};
    const { agent, taskId, contextId, id: webhookId } = source;
    const reason = truncate(refusal?.reason ?? error.message, 300);
    const entry = {
      id: uniqueId(),
      at: isoTime(this.runtime.store.db.now()),
      source: 'push',
      verdict: 'rejected',
      reason,
      code: error.code,
    } as const;
    this.runtime.metrics.pushes.inc({ agent: agent ?? '', verdict: 'rejected' });
    if ((verified ? this.#verified : this.#unverified).add({ ...entry, agent, taskId, webhookId })) {
      this.runtime.log.warn(
        { agent, taskId, contextId, webhookId, code: error.code, reason },
        'Rejected a push',
      );
    }
  }

  async #flush(isLast: boolean): Promise<void> {
    const { db, notifications } = this.runtime.store;
    if (!db.isConnected) return;
    await this.missed.sweep(isLast).catch(this.#loop.report);
    const [verified, unverified] = [this.#verified.take(), this.#unverified.take()];
    if (verified.length > 0) await notifications.record(verified, db.partitions[0]);
    if (unverified.length > 0) await notifications.record(unverified);
  }

  async stop(): Promise<void> {
    await this.#loop.stop();
    await this.#flush(true).catch(this.#loop.report);
  }
}
