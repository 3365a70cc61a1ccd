// The sends that wait or went wrong, across agents.
import { promptOf } from '../protocol/text.js';
import { entrySchema, idInEntry, newestEntries, total } from '../redis/stores/indexes.js';
import type { Store } from '../redis/store.js';
import type { Runtime } from '../runtime.js';
import { compact } from '../support/objects.js';
import { decodeCursor, encodeCursor, limitOf, type Page } from '../support/paging.js';
import { validate } from '../support/validate.js';
import type { StoredRequest } from '../tasks/arrival.js';
import { hasAllLabels, splitLabel } from '../tasks/head.js';
import type { RequestSummary } from '../tasks/records.js';
import { UNANSWERED_STATUSES, unansweredFilterSchema } from './schemas.js';
import { collect } from './collect.js';
import { unansweredByAgent } from './counts.js';
import type { UnansweredFilter } from './types.js';

/** A reply has no prompt among its terms, so its parts are read. */
async function summarize({ requests }: Store, stored: StoredRequest): Promise<RequestSummary> {
  const { record, terms } = stored;
  const prompt = record.inReplyTo === undefined ? terms.prompt : promptOf(await requests.withParts(stored));
  return compact({ ...record, prompt, labels: terms.labels ?? {} });
}

function mentions({ prompt = '', messageId, labels }: RequestSummary, search: string): boolean {
  const pairs = Object.entries(labels).map((pair) => pair.join(':'));
  return [prompt, messageId, ...pairs].some((text) => text.toLowerCase().includes(search.toLowerCase()));
}

export async function listUnanswered(
  { store }: Runtime,
  given: UnansweredFilter = {},
): Promise<Page<RequestSummary>> {
  const { agent, status, label = [], search = '', ...options } = validate(unansweredFilterSchema, given);
  const { db, requests } = store;
  const labels = label.map(splitLabel);
  const statuses: readonly string[] = status ? [status] : UNANSWERED_STATUSES;
  const agents = new Set(agent === undefined ? (await unansweredByAgent(store)).keys() : [agent]);
  const choices = [
    [...agents].flatMap((name) => statuses.map((each) => db.registry.requestIndex(name, each))),
    ...labels.map((pair) => [db.registry.requestLabel(...pair)]),
  ];
  const sizes = await Promise.all(choices.map((sets) => total(db, sets)));
  const smallest = choices[sizes.indexOf(Math.min(...sizes))] as string[];

  const found = new Map<string, RequestSummary>();
  const matches = async (entry: string): Promise<boolean> => {
    const stored = await requests.get(idInEntry(entry));
    if (!stored || !agents.has(stored.record.agent) || !statuses.includes(stored.record.status)) return false;
    if (!hasAllLabels(stored.terms.labels, labels)) return false;
    const summary = await summarize(store, stored);
    found.set(entry, summary);
    return mentions(summary, search);
  };
  const { entries, next } = await collect(
    limitOf(options),
    decodeCursor(entrySchema, options.cursor),
    async (count, before) => {
      // A request that changes its status between two reads is in two indexes.
      const read = await newestEntries(db, smallest, before, count + 1);
      const candidates = [...new Set(read.slice(0, count))];
      const verdicts = await Promise.all(candidates.map(matches));
      return {
        entries: candidates.filter((_, index) => verdicts[index]),
        next: read.length > count ? candidates.at(-1) : undefined,
      };
    },
  );
  return {
    items: entries.map((entry) => found.get(entry) as RequestSummary),
    nextCursor: next === undefined ? null : encodeCursor(next),
  };
}
