import { isTerminal, TASK_STATES } from '../protocol/model.js';
import type { Store } from '../redis/store.js';
import type { RequestCounts } from '../redis/stores/request-counts.js';
import type { IndexFilter } from '../redis/stores/subjects/task-index.js';
import type { Runtime } from '../runtime.js';
import { sum } from '../support/objects.js';
import { validate } from '../support/validate.js';
import { splitLabel } from '../tasks/head.js';
import { countFilterSchema } from './schemas.js';
import type { CountFilter, Counts } from './types.js';

/** The counts of the agents that have unanswered requests. A deleted agent's requests count nowhere. */
export async function unansweredByAgent({ agents, requests }: Store): Promise<Map<string, RequestCounts>> {
  const counts = await requests.countsByAgent();
  const present = await agents.getMany([...counts.keys()]);
  return new Map(present.map(({ name }) => [name, counts.get(name) as RequestCounts]));
}

async function countRequests(
  store: Store,
  agent: string | undefined,
  labels: [key: string, value: string][],
): Promise<RequestCounts> {
  if (agent !== undefined) return store.requests.counts([agent], labels);
  const byAgent = await unansweredByAgent(store);
  if (labels.length > 0) return store.requests.counts([...byAgent.keys()], labels);
  const total = (status: keyof RequestCounts): number =>
    sum(Array.from(byAgent.values(), (counts) => counts[status]));
  return {
    queued: total('queued'),
    pending: total('pending'),
    failed: total('failed'),
    unknown: total('unknown'),
  };
}

/** Counts tasks and requests. A batch is done when `open`, `queued` and `pending` are all 0. */
export async function getCounts({ store }: Runtime, given: CountFilter = {}): Promise<Counts> {
  const { agent, label = [] } = validate(countFilterSchema, given);
  const labels = label.map(splitLabel);
  // Requests first: one stops counting only after its task has begun to.
  const requests = await countRequests(store, agent, labels);

  const flags = ['open', 'overdue', 'lost', 'blocked', 'unreachable'] as const;
  const filters: IndexFilter[] = [
    ...flags.map((name) => ({ [name]: true })),
    ...TASK_STATES.flatMap((state) => [{ state }, { state, open: true }]),
  ];
  const counts = await store.taskIndex.counts(filters.map((filter) => ({ ...filter, agent, labels })));
  const byState = TASK_STATES.map((state, index) => {
    const [all = 0, open = 0] = counts.slice(flags.length + 2 * index);
    // A terminal state counts once the task is over. A lost or continued task keeps its state, but is no longer in it.
    // Subtracting saves Redis a walk through every task that has ended.
    return [state, isTerminal(state) ? all - open : open];
  });
  return {
    tasks: Object.fromEntries([
      ...flags.map((name, index) => [name, counts[index]]),
      ...byState,
    ]) as Counts['tasks'],
    requests,
  };
}
