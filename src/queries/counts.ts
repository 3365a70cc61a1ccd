import { isTerminal, TASK_STATES } from '../protocol/model.js';
import type { IndexFilter } from '../redis/stores/subjects/task-index.js';
import type { Runtime } from '../runtime.js';
import { validate } from '../support/validate.js';
import { splitLabel } from '../tasks/head.js';
import { countFilterSchema } from './schemas.js';
import type { CountFilter, Counts } from './types.js';

/** Counts tasks and requests. A batch is done when `open`, `queued` and `pending` are all 0. */
export async function getCounts({ store }: Runtime, given: CountFilter = {}): Promise<Counts> {
  const { agent, label = [] } = validate(countFilterSchema, given);
  const labels = label.map(splitLabel);
  const agents = agent === undefined ? (await store.agents.all()).map(({ name }) => name) : [agent];
  // Requests first: one stops counting only after its task has begun to.
  const requests = await store.requests.counts(agents, labels);

  const filters: [string, IndexFilter][] = [
    ...(['open', 'overdue', 'lost', 'blocked'] as const).map((name): [string, IndexFilter] => [
      name,
      { [name]: true },
    ]),
    // A task that was lost or continued keeps its last state, but is no longer in it.
    ...TASK_STATES.map((state): [string, IndexFilter] => [
      state,
      isTerminal(state) ? { state } : { state, open: true },
    ]),
  ];
  const counts = await store.taskIndex.counts(filters.map(([, filter]) => ({ ...filter, agent, labels })));
  return {
    tasks: Object.fromEntries(filters.map(([name], index) => [name, counts[index]])) as Counts['tasks'],
    requests,
  };
}
