// Tells the logs and the metrics what became of arrivals.
import type { PartitionKeys } from '../redis/connection/keys.js';
import type { Runtime } from '../runtime.js';
import type { Arrival } from '../tasks/arrival.js';
import type { Judgement } from '../tasks/draft.js';
import { toNotification, type Change } from '../tasks/fold.js';

export function reportChange({ log, metrics }: Runtime, { head, events, notifications }: Change): void {
  const { agent, taskId, contextId } = head.about;
  for (const { source, verdict, reason } of notifications) {
    if (source === 'push') metrics.pushes.inc({ agent, verdict });
    if (verdict === 'quarantined') log.warn({ agent, taskId, contextId, reason }, 'Quarantined a push');
    else if (verdict !== 'applied')
      log.debug({ agent, taskId, contextId, source, verdict, reason }, 'No change');
  }
  for (const { type, seq, source } of events) {
    const fields = { agent, taskId, contextId, seq, source };
    if (type === 'task.blocked') log.warn({ ...fields, error: head.task?.fetchError?.message }, type);
    else log[type === 'task.working' || type === 'artifact.updated' ? 'debug' : 'info'](fields, type);
  }
}

export async function reportUnapplied(
  runtime: Runtime,
  keys: PartitionKeys,
  arrivals: Arrival[],
  judgement: Judgement,
): Promise<void> {
  const { verdict } = judgement;
  const pushes = arrivals.filter((arrival) => arrival?.source === 'push' && arrival.update);
  const tallies = pushes.map((push) => ({
    agent: push.agent,
    verdict,
    count: 1,
    entry: toNotification(push, judgement),
  }));
  await runtime.store.notifications.record(tallies, keys);
  for (const { agent } of pushes) runtime.metrics.pushes.inc({ agent, verdict });
}
