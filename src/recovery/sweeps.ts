// Agents do not retry a push. So whenever one may have been missed, its task is fetched without waiting for the poll.
import { faultReporter } from '../config/logger.js';
import { taskNamedIn } from '../protocol/named-task.js';
import type { StoredWebhook } from '../redis/stores/webhooks.js';
import { onceRedisAnswers, type Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import type { InboxError } from '../support/errors.js';
import { taskNotice, taskSubject } from '../tasks/arrival.js';
import type { FetchTier } from '../tasks/head.js';

/** While Redis is away, the ids of shared webhooks' tasks pile up. Past this many, their agents are swept instead. */
const MAX_SUSPECTS = 10_000;

/** Has one task fetched soon. */
export function fetchSoon({ intake }: Runtime, subject: string): Promise<void> {
  return intake.submit(taskNotice(subject, 'missed'));
}

/** Has every open task fetched now, and after each spell without Redis. */
export function sweepAfterOutages(runtime: Runtime): void {
  const { store, liveness, log, closing } = runtime;
  const report = faultReporter(log, 'Cannot have the open tasks fetched');
  const run = (work: () => Promise<void>): void =>
    void onceRedisAnswers(runtime, work).catch((error: unknown) => closing.aborted || report(error));
  // A process may have been restarted with settings that unblock tasks, such as a higher size limit.
  run(() => store.queues.addSweep({ tiers: ['routine', 'waiting', 'rare'] }));
  liveness.on('reconnect', () => run(() => store.queues.addSweep({ tiers: ['routine', 'waiting'] })));
}

/** What a refused push may have been about: one task, an agent's working tasks, or those that wait for input. */
type Suspect = { agent: string } & ({ taskId: string } | { tier: FetchTier });

/** Has the tasks behind refused pushes fetched. */
export class MissedPushes {
  /** By their JSON, so that each is kept once. */
  readonly #suspects = new Map<string, Suspect>();
  #sweptAt = -Infinity;

  constructor(private readonly runtime: Runtime) {}

  /** `body` is the push's, if it was read. */
  add({ agent, taskId: bound }: StoredWebhook, error: InboxError, body?: Buffer): void {
    const hasRoom = this.#suspects.size < MAX_SUSPECTS;
    const taskId = bound ?? (body && hasRoom ? taskNamedIn(body) : undefined);
    if (taskId !== undefined) return this.#suspect({ agent, taskId });
    this.#suspect({ agent, tier: 'routine' });
    // A malformed push that names no task is seldom news at all, so tasks that wait for a person are left to their polls.
    if (error.code !== 'invalid_notification') this.#suspect({ agent, tier: 'waiting' });
  }

  #suspect(suspect: Suspect): void {
    this.#suspects.set(JSON.stringify(suspect), suspect);
  }

  /** Does nothing if it has been done lately, unless the process is stopping. */
  async sweep(isLast: boolean): Promise<void> {
    const { db, queues } = this.runtime.store;
    const isTooSoon = db.now() - this.#sweptAt < TIMINGS.ingest.fetchRefusedMs && !isLast;
    if (this.#suspects.size === 0 || isTooSoon) return;
    this.#sweptAt = db.now();
    const suspects = [...this.#suspects.values()];
    this.#suspects.clear();
    try {
      await Promise.all(
        suspects.map((suspect) =>
          'taskId' in suspect
            ? fetchSoon(this.runtime, taskSubject(suspect.agent, suspect.taskId))
            : queues.addSweep({ agent: suspect.agent, tiers: [suspect.tier] }),
        ),
      );
    } catch (error) {
      for (const suspect of suspects) this.#suspect(suspect);
      throw error;
    }
  }
}
