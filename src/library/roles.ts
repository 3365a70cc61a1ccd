import { startWorkers } from '../../workers/index.js';
import { WebhookRoutes } from '../ingest/routes.js';
import { sweepAfterOutages } from '../recovery/sweeps.js';
import { onceRedisAnswers, type Runtime } from '../runtime.js';
import { messageOf } from '../support/text.js';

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
  #routes: WebhookRoutes | undefined;
  #workers: Promise<void> | undefined;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  #take(role: string): void {
    if (!this.#routes && !this.#workers) {
      sweepAfterOutages(this.#runtime);
      void warnOfRisks(this.#runtime);
    }
    this.#runtime.presence.play(role);
  }

  ingest(): WebhookRoutes {
    if (!this.#routes) this.#take('ingest');
    return (this.#routes ??= new WebhookRoutes(this.#runtime));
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
