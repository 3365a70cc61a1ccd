import { isTerminal, type TaskState } from '../../protocol/model.js';
import type { Page } from '../../support/paging.js';
import type { TaskRecord } from '../../tasks/records.js';
import { get, type Query } from './api.js';

/** `state` is one of `GROUPS` or a task's state. An empty field matches every task. */
export type Filter = Record<'search' | 'agent' | 'state', string>;

export const GROUPS = ['open', 'waiting', 'overdue', 'blocked', 'lost', 'ended'];

/** What the text may stand for, as people paste it: in quotes, with a comma after it, or cut short with an ellipsis. */
function readings(search: string): Query[] {
  const bare = search.replace(/^["'`“‘]+|["'`”’]*[,;.]?$/g, '').trim();
  const ids = new Set([search, bare, bare.replace(/(…|\.\.\.).*/, '')]);
  const labels = new Set([search, bare.replace(/["']?\s*[:=]\s*["']?/, ':')]);
  // An id may hold a colon too, so ids are tried first.
  return [
    ...[...ids].filter(Boolean).map((id) => ({ search: id })),
    ...[...labels].filter((label) => /^[^:]+:/.test(label)).map((label) => ({ label })),
  ];
}

/** The labels that the search may have meant. */
export const labelsIn = (search: string): string[] =>
  readings(search).flatMap(({ label }) => (label ? String(label) : []));

async function find({ search, agent }: Filter, rest: Query): Promise<Page<TaskRecord>> {
  let page: Page<TaskRecord> = { items: [], nextCursor: null };
  for (const reading of search ? readings(search) : [{}]) {
    page = await get('/tasks', { agent, content: false, limit: 50, ...rest, ...reading });
    if (page.items.length > 0) break;
  }
  return page;
}

/** The API filters by one state at a time, so this reads one list after the other. The cursor says which. */
async function findWaiting(filter: Filter, position: string | null): Promise<Page<TaskRecord>> {
  const [state, cursor] = (position ?? 'auth-required').split('.');
  const { items, nextCursor } = await find(filter, { state, open: true, cursor });
  if (nextCursor || state !== 'auth-required')
    return { items, nextCursor: nextCursor && `${state}.${nextCursor}` };
  const rest = await findWaiting(filter, 'input-required');
  return { ...rest, items: [...items, ...rest.items] };
}

function queryFor(state: string): Query {
  if (state === 'open' || state === 'ended') return { open: state === 'open' };
  if (GROUPS.includes(state)) return { [state]: true };
  // A task that was lost or continued keeps its last state, but is no longer in it.
  return state === '' || isTerminal(state as TaskState) ? { state } : { state, open: true };
}

export function findTasks(filter: Filter, cursor: string | null): Promise<Page<TaskRecord>> {
  return filter.state === 'waiting'
    ? findWaiting(filter, cursor)
    : find(filter, { ...queryFor(filter.state), cursor });
}
