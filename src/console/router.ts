import { path, withQuery, type Query } from './data/api.js';
import { seesAll, seesLists } from './data/caller.js';
import { Observable } from './data/observable.js';

const BASE = '/console';

export const address = new Observable(new URL(location.href));

/** A browser reads the ids `.` and `..` as steps in a path, however they are escaped, so they get no link. */
function pageOf(list: string, id: string | undefined): string | undefined {
  return id === undefined || /^\.\.?$/.test(id) ? undefined : BASE + list + path`/${id}`;
}

export const pageUrl = {
  overview: (): string => BASE,
  tasks: (query?: Query): string => withQuery(`${BASE}/tasks`, query),
  task: (agent: string, taskId?: string): string | undefined => pageOf(path`/agents/${agent}/tasks`, taskId),
  conversation: (agent: string, id?: string): string | undefined =>
    seesLists() ? pageOf(path`/agents/${agent}/contexts`, id) : undefined,
  questions: (query?: Query): string => withQuery(`${BASE}/questions`, query),
  sends: (query?: Query): string => withQuery(`${BASE}/sends`, query),
  groups: (query?: Query): string => withQuery(`${BASE}/groups`, query),
  group: (id: string): string | undefined => (seesLists() ? pageOf('/groups', id) : undefined),
  keys: (query?: Query): string => withQuery(`${BASE}/keys`, query),
  audit: (query?: Query): string => withQuery(`${BASE}/audit`, query),
  agents: (): string => `${BASE}/agents`,
  agent: (name: string, query?: Query): string => withQuery(BASE + path`/agents/${name}`, query),
  subscribers: (query?: Query): string => withQuery(`${BASE}/subscribers`, query),
  subscriber: (name: string, query?: Query): string => withQuery(BASE + path`/subscribers/${name}`, query),
};

/** For a link, which is plain text to a key that sees no agents. */
export const agentLink = (name: string): string | undefined => (seesAll() ? pageUrl.agent(name) : undefined);

export function segmentsOf(pathname: string): string[] {
  const segments = pathname.slice(BASE.length).split('/').filter(Boolean);
  try {
    return segments.map(decodeURIComponent);
  } catch {
    // A malformed escape leads to the page for an unknown address.
    return segments;
  }
}

/** The pages that are one list, so that its next page begins at the top. */
const LISTS = [
  pageUrl.tasks(),
  pageUrl.questions(),
  pageUrl.sends(),
  pageUrl.groups(),
  pageUrl.keys(),
  pageUrl.audit(),
];

const RESTORE_MS = 5000;
let restoring = new AbortController();

/** A page's data comes after the page, so this keeps trying while it grows, until the user takes over. */
function restoreScroll(top: number): void {
  const controller = (restoring = new AbortController());
  const growth = new ResizeObserver(() => scrollTo(0, top));
  growth.observe(document.body);
  controller.signal.onabort = () => growth.disconnect();
  for (const type of ['wheel', 'pointerdown', 'keydown'])
    addEventListener(type, () => controller.abort(), { signal: controller.signal });
  setTimeout(() => controller.abort(), RESTORE_MS);
}

export function navigate(href: string, { replace = false } = {}): void {
  const url = new URL(href, location.href);
  restoring.abort();
  history.replaceState({ top: scrollY }, '');
  if (url.pathname !== location.pathname || LISTS.includes(url.pathname)) scrollTo(0, 0);
  history[replace || url.href === location.href ? 'replaceState' : 'pushState'](null, '', url);
  address.set(url);
}

/** Makes plain links to the console's own pages work without a page load. */
export function followLinks(): void {
  addEventListener('popstate', ({ state }) => {
    restoring.abort();
    address.set(new URL(location.href));
    if (state) restoreScroll((state as { top: number }).top);
  });
  addEventListener('click', (event) => {
    const link = (event.target as Element).closest('a');
    const isPlain = !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey);
    if (!isPlain || !link?.getAttribute('href')?.startsWith(BASE)) return;
    event.preventDefault();
    navigate(link.href);
  });
}
