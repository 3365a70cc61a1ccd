import type { Store } from '../redis/store.js';
import { idInEntry, indexEntry } from '../redis/stores/indexes.js';
import {
  indexesFor,
  indexesOf,
  type IndexFilter,
  type IndexPage,
} from '../redis/stores/subjects/task-index.js';
import { taskSubject } from '../tasks/arrival.js';
import type { About } from '../tasks/head.js';
import { collect } from './collect.js';

/** A shorter end would match many ids by chance, and bury the tasks whose label is meant. */
const MIN_END_LENGTH = 4;
/** So long a beginning of an id is hardly also the value of a label. */
const SURE_START_LENGTH = 8;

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

/** Whether the text is a label, a label's value, or either end of the task's or its context's id, in any case. */
function resembles(about: About | undefined, text: string): boolean {
  if (!about) return false;
  const sought = text.toLowerCase();
  const ids = [about.taskId, about.contextId].flatMap((id) => id?.toLowerCase() ?? []);
  return (
    ids.some((id) => id.startsWith(sought) || (sought.length >= MIN_END_LENGTH && id.endsWith(sought))) ||
    Object.entries(about.labels).some(([key, value]) =>
      [value, `${key}:${value}`].some((each) => each.toLowerCase() === sought),
    )
  );
}

/** The subjects among these that a search for the text finds. */
export async function foundAmong(store: Store, subjects: string[], text: string): Promise<Set<string>> {
  const [abouts, byId] = await Promise.all([store.taskIndex.abouts(subjects), named(store, text, undefined)]);
  const isFound = (about: About | undefined): boolean => resembles(about, text) || about?.uid === uidIn(text);
  return new Set(
    subjects.filter((subject, index) => byId.includes(subject) || (abouts[index] && isFound(abouts[index]))),
  );
}

/** The stem of an event's id. */
const uidIn = (text: string): string | undefined => /^evt_[\da-f]{24}/.exec(text)?.[0];

function pageOf(found: string[], limit: number, before: string | undefined, next?: string): IndexPage {
  const entries = [...new Set(found)]
    .filter((entry) => before === undefined || entry < before)
    .sort()
    .reverse();
  return { entries: entries.slice(0, limit), next: entries.length > limit ? entries[limit - 1] : next };
}

/** The tasks that have a whole id if any does, else those that resemble the text. */
export async function search(
  store: Store,
  text: string,
  filter: IndexFilter,
  limit: number,
  before?: string,
): Promise<IndexPage> {
  const { taskIndex } = store;
  const inContext = (from?: string): Promise<IndexPage> | IndexPage =>
    text === (filter.contextId ?? text)
      ? taskIndex.find({ ...filter, contextId: text }, limit, from)
      : { entries: [] };
  const page = await inContext(before);
  const whole = [...(await matching(store, await named(store, text, filter.agent), filter)), ...page.entries];
  if (whole.length > 0 || (before !== undefined && (await inContext()).entries.length > 0))
    return pageOf(whole, limit, before, page.next);

  const byStart = async (start: string): Promise<IndexPage> =>
    pageOf(await matching(store, await taskIndex.withId(start, 'start'), filter), limit, before);
  const uid = uidIn(text);
  if (uid !== undefined) return byStart(uid);

  // An index of ends and values would cost every task memory, so this reads the tasks, newest first.
  const read = await collect(limit, before, async (count, from) => {
    const { entries, next } = await taskIndex.find(filter, count, from);
    const abouts = await taskIndex.abouts(entries.map(idInEntry));
    return { entries: entries.filter((_, index) => resembles(abouts[index], text)), next };
  });
  if (read.entries.length > 0 || read.next === undefined || text.length < SURE_START_LENGTH) return read;
  const older = await byStart(text);
  return older.entries.length > 0 ? older : read;
}
