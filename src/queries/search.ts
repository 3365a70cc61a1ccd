import type { Store } from '../redis/store.js';
import { indexEntry } from '../redis/stores/indexes.js';
import {
  indexesFor,
  indexesOf,
  type IndexFilter,
  type IndexPage,
} from '../redis/stores/subjects/task-index.js';
import { taskSubject } from '../tasks/arrival.js';

/** The index entries of those subjects that match the filter. */
async function matching(store: Store, subjects: string[], filter: IndexFilter): Promise<string[]> {
  const stored = await Promise.all([...new Set(subjects)].map((subject) => store.subjects.read(subject)));
  return stored
    .filter(({ head }) => indexesFor(filter).every((name) => indexesOf(head).includes(name)))
    .map(({ head, subject }) => indexEntry(head?.createdAt ?? 0, subject));
}

/** The subjects of the tasks that have this id, or a request with it. */
async function named(store: Store, id: string, only: string | undefined): Promise<string[]> {
  const agents = only === undefined ? (await store.agents.all()).map(({ name }) => name) : [only];
  const viaRequests = await Promise.all(
    agents.map(async (agent) => {
      const taskId = (await store.requests.find(agent, id))?.record.taskId;
      return (taskId === undefined ? [id] : [id, taskId]).map((each) => taskSubject(agent, each));
    }),
  );
  // This also finds those of agents that have been deleted.
  return [...viaRequests.flat(), ...(await store.taskIndex.withId(id, 'whole'))];
}

/** The tasks that match an id: a whole one if any does, else an event's, or the beginning of one. */
export async function search(
  store: Store,
  id: string,
  filter: IndexFilter,
  limit: number,
  before?: string,
): Promise<IndexPage> {
  const inContext = (from?: string): Promise<IndexPage> | IndexPage =>
    id === (filter.contextId ?? id)
      ? store.taskIndex.find({ ...filter, contextId: id }, limit, from)
      : { entries: [] };
  const page = await inContext(before);
  let found = await matching(store, await named(store, id, filter.agent), filter);
  if (
    found.length + page.entries.length === 0 &&
    (before === undefined || (await inContext()).entries.length === 0)
  ) {
    const start = /^evt_[\da-f]{24}/.exec(id)?.[0] ?? id;
    found = await matching(store, await store.taskIndex.withId(start, 'start'), filter);
  }
  const entries = [...new Set([...found, ...page.entries])]
    .filter((entry) => before === undefined || entry < before)
    .sort()
    .reverse();
  return { entries: entries.slice(0, limit), next: entries.length > limit ? entries[limit - 1] : page.next };
}
