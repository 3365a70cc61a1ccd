import { startWorkers } from '../../workers/index.js';
import { errorFields } from '../config/logger.js';
import { WebhookRoutes } from '../ingest/routes.js';
import { sweepAfterOutages } from '../recovery/sweeps.js';
import { onceRedisAnswers, type Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';

async function warnOfRisks(runtime: Runtime): Promise<void> {
  const { store, log, closing } = runtime;
  try {
    for (const risk of await onceRedisAnswers(runtime, () => store.server.risks())) log.warn({}, risk);
  } catch (error) {
    if (!closing.aborted) log.error(errorFields(error), "Cannot check Redis's settings");
  }
}

/** The background roles of one process. Each starts at most once. */
export class Roles {
  #routes: WebhookRoutes | undefined;
  #workers: Promise<void> | undefined;

  constructor(private readonly runtime: Runtime) {}

  #take(role: string): void {
    if (!this.#routes && !this.#workers) {
      sweepAfterOutages(this.runtime);
      void warnOfRisks(this.runtime);
    }
    this.runtime.heartbeat.play(role);
  }

  ingest(): WebhookRoutes {
    if (!this.#routes) this.#take('ingest');
    return (this.#routes ??= new WebhookRoutes(this.runtime));
  }

  /** Rejects if the workers cannot start. If Redis is only away, resolves at once and starts them when it is back. */
  async work(): Promise<void> {
    const { store, closing } = this.runtime;
    if (closing.aborted) throw new InboxError('closed', 'The inbox is closed');
    if (!this.#workers) this.#take('worker');
    this.#workers ??= this.#startWorkers();
    if (store.db.isOpen || store.db.connection.refusal) await this.#workers;
  }

  #startWorkers(): Promise<void> {
    const { liveness, running, closing, log } = this.runtime;
    const started = liveness.opened.then(() => {
      if (!closing.aborted) running.add(startWorkers(this.runtime));
    });
    // The caller may have gone on while Redis was away. Its next call to the inbox throws this error too.
    started.catch(
      (error: unknown) => closing.aborted || log.error(errorFields(error), 'The workers cannot start'),
    );
    return started;
  }
}
