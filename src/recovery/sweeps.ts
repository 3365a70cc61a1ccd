// Agents do not retry a push. So whenever one may have been missed, its task is fetched without waiting for the poll.
import { faultReporter } from '../config/logger.js';
import type { StoredWebhook } from '../redis/stores/webhooks.js';
import { onceRedisAnswers, type Runtime } from '../runtime.js';
import { Loop, type Running } from '../support/loop.js';
import { taskNotice, taskSubject } from '../tasks/arrival.js';
import type { FetchTier } from '../tasks/head.js';

const SWEEP_PAUSE_MS = 5000;

/** Has one task fetched soon. */
export function fetchSoon({ intake }: Runtime, subject: string): Promise<void> {
  return intake.submit(taskNotice(subject, 'missed'));
}

/** Has every open task fetched now, and after each spell without Redis. */
export function sweepAfterOutages(runtime: Runtime): void {
  const { store, log, closing } = runtime;
  const report = faultReporter(log, 'Cannot have the open tasks fetched');
  const sweep = (tiers: FetchTier[]): void =>
    void onceRedisAnswers(runtime, () => store.queues.addSweep({ tiers })).catch(
      (error: unknown) => closing.aborted || report(error),
    );
  // A process may have been restarted with settings that unblock tasks, such as a higher size limit.
  sweep(['routine', 'rare']);
  store.db.onReconnect(() => sweep(['routine']));
}

/** Has the tasks behind refused pushes fetched: the webhook's own, or all its agent's if it has none. */
export class MissedPushes implements Running {
  readonly #runtime: Runtime;
  readonly #webhooks = new Map<string, StoredWebhook>();
  readonly #loop: Loop;
  readonly #report: (error: unknown) => void;
  #sweptAt = -Infinity;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#report = faultReporter(
      runtime.log,
      'Cannot have the tasks of refused pushes fetched; trying again',
    );
    const step = async (): Promise<void> =>
      performance.now() - this.#sweptAt > SWEEP_PAUSE_MS ? this.#sweep() : undefined;
    this.#loop = new Loop(100, step, this.#report);
  }

  add(webhook: StoredWebhook): void {
    this.#webhooks.set(webhook.id, webhook);
  }

  async #sweep(): Promise<void> {
    const { db, queues } = this.#runtime.store;
    if (this.#webhooks.size === 0 || !db.isConnected) return;
    this.#sweptAt = performance.now();
    const webhooks = [...this.#webhooks.values()];
    const agents = new Set(webhooks.filter(({ taskId }) => taskId === undefined).map(({ agent }) => agent));
    const tasks = webhooks.filter(({ agent }) => !agents.has(agent));
    this.#webhooks.clear();
    try {
      await Promise.all([
        ...[...agents].map((agent) => queues.addSweep({ agent })),
        ...tasks.map(({ agent, taskId }) => fetchSoon(this.#runtime, taskSubject(agent, taskId as string))),
      ]);
    } catch (error) {
      for (const webhook of webhooks) this.add(webhook);
      throw error;
    }
  }

  async stop(): Promise<void> {
    await this.#loop.stop();
    await this.#sweep().catch(this.#report);
  }
}
