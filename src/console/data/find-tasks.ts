import type { Page } from '../../support/paging.js';
import type { TaskRecord } from '../../tasks/records.js';
import { get, type Query } from './api.js';

/** `state` is a task's state, `open`, `waiting` or `ended`. An empty field matches every task. */
export type Filter = Record<'search' | 'agent' | 'state', string>;

async function find({ search, agent }: Filter, rest: Query): Promise<Page<TaskRecord>> {
  const query = { agent, content: false, limit: 50, ...rest };
  const byId = await get<Page<TaskRecord>>('/tasks', { ...query, search });
  // An id may hold a colon too, so it is tried first.
  const mayBeLabel = byId.items.length === 0 && /^[^:]+:/.test(search);
  return mayBeLabel ? get('/tasks', { ...query, label: search }) : byId;
}

/** The API filters by one state at a time, so this reads one list after the other. The cursor says which. */
async function findWaiting(filter: Filter, position: string | null): Promise<Page<TaskRecord>> {
  const [state, cursor] = (position ?? 'auth-required').split('.');
  const { items, nextCursor } = await find(filter, { state, cursor });
  if (nextCursor || state !== 'auth-required')
    return { items, nextCursor: nextCursor && `${state}.${nextCursor}` };
  const rest = await findWaiting(filter, 'input-required');
  return { ...rest, items: [...items, ...rest.items] };
}

export function findTasks(filter: Filter, cursor: string | null): Promise<Page<TaskRecord>> {
  const { state } = filter;
  if (state === 'waiting') return findWaiting(filter, cursor);
  return find(
    filter,
    state === 'open' || state === 'ended' ? { open: state === 'open', cursor } : { state, cursor },
  );
}
