import { isTerminal, type TaskState } from '../../protocol/model.js';
import type { Page } from '../../support/paging.js';
import type { TaskRecord } from '../../tasks/records.js';
import { getFilled, type Query } from './api.js';

/** `state` is one of `GROUPS` or a task's state. An empty field matches every task. */
export type Filter = Record<'search' | 'agent' | 'state', string>;

export const GROUPS = ['open', 'waiting', 'overdue', 'unreachable', 'blocked', 'lost', 'ended'];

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

/** Whether the search may have meant this label, given as `key:value`. */
export const isSought = (pair: string, text: string): boolean =>
  readings(text).some(({ label, search }) =>
    [pair, pair.slice(pair.indexOf(':') + 1)].some(
      (each) => each.toLowerCase() === String(label ?? search).toLowerCase(),
    ),
  );

function queryFor(state: string): Query {
  if (state === 'open' || state === 'ended') return { open: state === 'open' };
  if (GROUPS.includes(state)) return { [state]: true };
  // A task that was lost or continued keeps its last state, but is no longer in it.
  return state === '' || isTerminal(state as TaskState) ? { state } : { state, open: true };
}

export async function findTasks(
  { search, agent, state }: Filter,
  cursor: string | null,
): Promise<Page<TaskRecord>> {
  let nextCursor: string | null = null;
  for (const reading of search ? readings(search) : [{}]) {
    const query = { agent, content: false, limit: 50, cursor, ...queryFor(state), ...reading };
    const page = await getFilled<TaskRecord>('/tasks', query);
    if (page.items.length > 0) return page;
    nextCursor ??= page.nextCursor;
  }
  return { items: [], nextCursor };
}
