import type { Router } from 'express';
import { startWorkers } from '../../workers/index.js';
import { faultReporter } from '../config/logger.js';
import type { FetchTier } from '../tasks/head.js';
import { createWebhookRouter } from '../ingest/router.js';
import { throughOutage } from '../redis/connection/outage.js';
import type { Runtime } from '../runtime.js';
import { messageOf } from '../support/text.js';

/** Runs `work` as soon as Redis is there, and again for as long as it fails for want of Redis. */
export async function onceRedisAnswers<T>({ store, closing }: Runtime, work: () => Promise<T>): Promise<T> {
  await store.db.opened;
  return throughOutage(work, closing);
}

/** Agents do not retry, so after any spell without ingest, workers or Redis, every open task is fetched. */
function sweepAfterOutages(runtime: Runtime): void {
  const report = faultReporter(runtime.log, 'Cannot have the open tasks fetched');
  const sweep = (tiers: FetchTier[]): void =>
    void onceRedisAnswers(runtime, () => runtime.store.queues.addSweep({ tiers })).catch(
      (error: unknown) => runtime.closing.aborted || report(error),
    );
  // A process may have been restarted with settings that unblock tasks, such as a higher size limit.
  sweep(['routine', 'rare']);
  runtime.store.db.onReconnect(() => sweep(['routine']));
}

async function warnOfRisks(runtime: Runtime): Promise<void> {
  const { store, log, closing } = runtime;
  try {
    for (const risk of await onceRedisAnswers(runtime, () => store.deployment.risks())) log.warn({}, risk);
  } catch (error) {
    if (!closing.aborted) log.error({ error: messageOf(error) }, "Cannot check Redis's settings");
  }
}

/** The background roles of one process. Each starts at most once. */
export class Roles {
  readonly #runtime: Runtime;
  #router: Router | undefined;
  #workers: Promise<void> | undefined;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  #take(role: string): void {
    if (!this.#router && !this.#workers) {
      sweepAfterOutages(this.#runtime);
      void warnOfRisks(this.#runtime);
    }
    this.#runtime.presence.play(role);
  }

  ingest(): Router {
    if (!this.#router) this.#take('ingest');
    return (this.#router ??= createWebhookRouter(this.#runtime));
  }

  /** If Redis is away, resolves at once and starts when it is back. */
  async work(): Promise<void> {
    if (!this.#workers) this.#take('worker');
    this.#workers ??= this.#startWorkers();
    if (this.#runtime.store.db.isOpen) await this.#workers;
  }

  async #startWorkers(): Promise<void> {
    const { store, running, closing, log } = this.#runtime;
    try {
      await store.db.opened;
      if (!closing.aborted) running.add(startWorkers(this.#runtime));
    } catch (error) {
      if (!closing.aborted) log.error({ error: messageOf(error) }, 'The workers cannot start');
    }
  }
}
