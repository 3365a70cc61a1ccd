import { withGroup } from '../groups/read.js';
import type { Store } from '../redis/store.js';
import type { ListedDeadLetter } from '../redis/stores/deliveries/dead-letters.js';
import { entrySchema } from '../redis/stores/indexes.js';
import { readEvent } from '../redis/stores/subjects/listing.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { decodeCursor, encodeCursor, limitOf, MAX_PAGE_BYTES, type Page } from '../support/paging.js';
import { isoTime } from '../support/text.js';
import { validate } from '../support/validate.js';
import { deadLetterFilterSchema, selectionSchema } from './schemas.js';
import type { DeadLetter, DeadLetterSelection } from './types.js';

async function byIds(
  store: Store,
  ids: string[],
  subscriber: string | undefined,
): Promise<ListedDeadLetter[]> {
  return (await store.deadLetters.byIds(ids)).filter(
    (letter) => letter.subscriber === (subscriber ?? letter.subscriber),
  );
}

export async function listDeadLetters(runtime: Runtime, filter: object = {}): Promise<Page<DeadLetter>> {
  const { store } = runtime;
  const { subscriber, ids, content, ...options } = validate(deadLetterFilterSchema, filter);
  const before = decodeCursor(entrySchema, options.cursor);
  const limit = limitOf(options);
  const letters = ids
    ? (await byIds(store, ids, subscriber)).filter(({ entry }) => before === undefined || entry < before)
    : await store.deadLetters.newest(subscriber, before, limit + 1);

  const items: DeadLetter[] = [];
  let bytes = 0;
  for (const [index, letter] of letters.entries()) {
    if (index === limit || bytes > MAX_PAGE_BYTES)
      return { items, nextCursor: encodeCursor(letters[index - 1]?.entry) };
    const event = await withGroup(runtime, await readEvent(store, letter, content), content);
    if (!event) continue;
    const { id, attempts, at } = letter;
    items.push({ id, subscriber: letter.subscriber, event, attempts, at: isoTime(at) });
    bytes += JSON.stringify(event).length;
  }
  return { items, nextCursor: null };
}

export async function resolveDeadLetters(
  { store }: Runtime,
  action: 'replay' | 'discard',
  selection: DeadLetterSelection = {},
): Promise<number> {
  const { subscriber, ids } = validate(selectionSchema, selection);
  if (action === 'discard' && !ids && !subscriber)
    throw new InboxError('invalid_input', 'subscriber, ids: one of the two must be given');
  if (!ids) return store.deadLetters.resolveAll(action, subscriber);
  return store.deadLetters.resolve(action, await byIds(store, ids, subscriber));
}
