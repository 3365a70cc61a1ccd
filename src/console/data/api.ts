import type { Page } from '../../support/paging.js';
import type { RequestRecord } from '../../tasks/records.js';
import { inPageWords } from '../words.js';
import { Observable } from './observable.js';
import { setToken, token } from './session.js';

export type Query = Record<string, string | number | boolean | null | undefined>;

export class ApiError extends Error {
  constructor(
    /** The problem's `code`, or `unreachable` if no problem came back. */
    readonly code: string,
    message: string,
    /** For a message that was not answered: whether the agent may have it. */
    readonly request?: RequestRecord,
  ) {
    super(message);
  }
}

/** Whether the inbox's last answer said that it has no Redis. */
export const isRedisAway = new Observable(false);

export const hasCode = (error: unknown, code: string): boolean =>
  error instanceof ApiError && error.code === code;

/** A template tag that keeps each value within one segment of a path. */
export function path(literals: TemplateStringsArray, ...values: string[]): string {
  return String.raw(literals, ...values.map((value) => encodeURIComponent(value.toWellFormed())));
}

export function withQuery(url: string, query: Query = {}): string {
  const given = Object.entries(query).filter(([, value]) => (value ?? '') !== '');
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return search ? `${url}?${search}` : url;
}

/** Calls `/v1`, and throws unless the answer is a success. */
export async function call(url: string, init: RequestInit = {}, bearer = token.value): Promise<Response> {
  const headers = { authorization: `Bearer ${bearer}`, 'content-type': 'application/json' };
  const response = await fetch(`/v1${url}`, { ...init, headers }).catch(() => {
    throw new ApiError('unreachable', 'The inbox cannot be reached. Is it running?');
  });
  if (response.ok) {
    isRedisAway.set(false);
    return response;
  }
  if (response.status === 401 && bearer === token.value)
    setToken(undefined, 'The inbox no longer accepts your token. Sign in again.');
  const problem = (await response.json().catch(() => ({}))) as {
    code?: string;
    detail?: string;
    request?: RequestRecord;
  };
  if (problem.code === 'redis_unavailable') isRedisAway.set(true);
  throw new ApiError(
    problem.code ?? 'unreachable',
    inPageWords(problem.detail ?? `The answer was ${response.status}, and did not come from the inbox.`),
    problem.request,
  );
}

export async function get<Result>(url: string, query?: Query): Promise<Result> {
  return (await call(withQuery(url, query))).json() as Promise<Result>;
}

export const getPage = <Item>(url: string, query?: Query): Promise<Page<Item>> => get(url, query);

export async function send<Result>(method: string, url: string, body: object = {}): Promise<Result> {
  const response = await call(url, { method, body: JSON.stringify(body) });
  return (response.status === 204 ? undefined : response.json()) as Result;
}

const MAX_EMPTY_PAGES = 4;

/** A filtered list may begin with empty pages. This reads on past a few of them. */
export async function getFilled<Item>(url: string, query: Query): Promise<Page<Item>> {
  let page = await getPage<Item>(url, query);
  for (let empty = 0; page.items.length === 0 && page.nextCursor && empty < MAX_EMPTY_PAGES; empty += 1)
    page = await getPage(url, { ...query, cursor: page.nextCursor });
  return page;
}

/** Every item of a list that is known to be short. */
export async function getAll<Item>(url: string, query?: Query): Promise<Item[]> {
  const items: Item[] = [];
  let cursor: string | null = null;
  do {
    const page: Page<Item> = await get(url, { ...query, limit: 1000, cursor });
    items.push(...page.items);
    cursor = page.nextCursor;
  } while (cursor);
  return items;
}
