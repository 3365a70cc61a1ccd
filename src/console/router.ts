import { path, withQuery, type Query } from './data/api.js';
import { Observable } from './data/observable.js';

const BASE = '/console';

export const address = new Observable(new URL(location.href));

/** A browser reads the ids `.` and `..` as steps in a path, however they are escaped, so they get no link. */
function pageOf(agent: string, kind: string, id: string | undefined): string | undefined {
  return id === undefined || /^\.\.?$/.test(id) ? undefined : BASE + path`/agents/${agent}/${kind}/${id}`;
}

export const pageUrl = {
  overview: (): string => BASE,
  tasks: (query?: Query): string => withQuery(`${BASE}/tasks`, query),
  task: (agent: string, taskId?: string): string | undefined => pageOf(agent, 'tasks', taskId),
  conversation: (agent: string, id?: string): string | undefined => pageOf(agent, 'contexts', id),
  agents: (): string => `${BASE}/agents`,
  agent: (name: string, query?: Query): string => withQuery(BASE + path`/agents/${name}`, query),
  subscribers: (query?: Query): string => withQuery(`${BASE}/subscribers`, query),
};

export function segmentsOf(pathname: string): string[] {
  const segments = pathname.slice(BASE.length).split('/').filter(Boolean);
  try {
    return segments.map(decodeURIComponent);
  } catch {
    // A malformed escape leads to the page for an unknown address.
    return segments;
  }
}

export function navigate(href: string, { replace = false } = {}): void {
  const url = new URL(href, location.href);
  if (url.pathname !== location.pathname) scrollTo(0, 0);
  history[replace || url.href === location.href ? 'replaceState' : 'pushState'](null, '', url);
  address.set(url);
}

/** Makes plain links to the console's own pages work without a page load. */
export function followLinks(): void {
  addEventListener('popstate', () => address.set(new URL(location.href)));
  addEventListener('click', (event) => {
    const link = (event.target as Element).closest('a');
    const isPlain = !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey);
    if (!isPlain || !link?.getAttribute('href')?.startsWith(BASE)) return;
    event.preventDefault();
    navigate(link.href);
  });
}
