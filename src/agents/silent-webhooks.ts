import type { Runtime } from '../runtime.js';
import type { DueWork } from '../scheduling/due-work.js';
import { newArrival, webhookSubject } from '../tasks/arrival.js';

/** Emits `webhook.overdue` for each task-scoped webhook that has heard nothing by its deadline. */
export function silentWebhooks({ store, intake }: Runtime): DueWork {
  const { db, webhooks } = store;
  return {
    name: 'silent-webhooks',
    failure: 'Cannot check for silent webhooks; trying again',
    sets: [{ slot: db.registry, key: db.registry.silentWebhooks() }],
    concurrency: 100,
    run: async (id) => {
      const webhook = await webhooks.get(id);
      if (webhook?.overdueAt === undefined) return Infinity;
      const { agent, name, terms: { data, labels } = {} } = webhook;
      const event = { type: 'webhook.overdue', webhook: { id, name }, data, labels } as const;
      const arrival = newArrival(agent, 'inbox', {
        kind: 'announcement',
        subject: webhookSubject(agent, id),
        event,
      });
      // With the webhook's id, a second try gives no second event, and an erasure of the webhook catches it.
      await intake.submit({ ...arrival, id, webhookId: id, terms: { labels } });
      await webhooks.clearDeadline(id);
      return Infinity;
    },
  };
}
