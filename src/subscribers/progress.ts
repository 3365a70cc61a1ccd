import { z } from 'zod';
import type { Store } from '../redis/store.js';
import type { Position } from '../redis/stores/deliveries/deliveries.js';
import { isSkipped } from '../redis/stores/deliveries/filters.js';
import type { Health } from '../redis/stores/deliveries/health.js';
import type { StoredSubscriber } from '../redis/stores/deliveries/subscribers.js';
import type { Runtime } from '../runtime.js';
import { compact } from '../support/objects.js';
import {
  decodeCursor,
  encodeCursor,
  limitOf,
  pageSchema,
  type Page,
  type PageOptions,
} from '../support/paging.js';
import { isoTime } from '../support/text.js';
import { validate } from '../support/validate.js';
import { taskOf, taskSubject } from '../tasks/arrival.js';
import { isMatch } from '../tasks/events.js';
import type { StoredEvent } from '../tasks/head.js';
import { requireSubscriber } from './registry.js';
import type { BacklogEntry, DeliveryProgress, EventOutcome } from './types.js';

type Recorded = Map<number, { outcome: 'unwanted' | 'discarded' | 'delivered'; at: number }>;
type Seen = Pick<StoredEvent, 'seq' | 'type' | 'at' | 'skip'>;

/** As a rule the first event is owed, so a check reads few. */
const EVENTS_PER_CHECK = 20;

/** An event can have several outcomes, through replays. The last of these that it ever had is the one that counts. */
const RANKS = ['unwanted', 'discarded', 'delivered'] as const;
const BY_INITIAL = { u: 'unwanted', x: 'discarded', d: 'delivered' } as const;

/** Reads the entries that `save_outcome` in `backlog.lua` writes. */
function recordedFor({ name, createdAt }: StoredSubscriber, entries: string[]): Recorded {
  const recorded: Recorded = new Map();
  for (const [subscriber, from, more, initial, second] of entries.map((entry) => entry.split(' '))) {
    const at = 1000 * Number(second);
    // An earlier subscriber may have had the same name.
    if (subscriber !== name || at + 1000 <= createdAt) continue;
    const outcome = BY_INITIAL[initial as keyof typeof BY_INITIAL];
    for (let seq = Number(from); seq <= Number(from) + Number(more); seq += 1) {
      const known = recorded.get(seq);
      if (!known || RANKS.indexOf(outcome) >= RANKS.indexOf(known.outcome))
        recorded.set(seq, { outcome, at });
    }
  }
  return recorded;
}

function outcomeOf(
  subscriber: StoredSubscriber,
  { seq, type, at, skip }: Seen,
  { doneSeq = Infinity, dead, replaying }: Position,
  recorded: Recorded,
  outcomesSince: number,
): EventOutcome {
  const known = recorded.get(seq);
  if (dead.has(seq)) return { seq, outcome: 'dead', at: isoTime(dead.get(seq)) };
  if (replaying.has(seq)) return { seq, outcome: 'owed' };
  if (known)
    return known.outcome === 'unwanted'
      ? { seq, outcome: 'unwanted' }
      : { seq, outcome: known.outcome, at: isoTime(known.at) };
  const isWanted = isMatch(subscriber.events, type) && !isSkipped({ skip }, subscriber.name);
  if (seq > doneSeq) return { seq, outcome: isWanted ? 'owed' : 'unwanted' };
  if (at <= subscriber.createdAt) return { seq, outcome: 'earlier' };
  // A commit opens no lane for a subscriber that is not owed the event.
  return { seq, outcome: at < outcomesSince ? 'unrecorded' : 'unwanted' };
}

/** An open breaker holds back the events that have never been tried too. */
function nextTryOf(
  { doneSeq, retryAt }: Pick<Position, 'doneSeq' | 'retryAt'>,
  health: Health | undefined,
): string | undefined {
  const probeAt = doneSeq === undefined ? undefined : health?.breaker?.probeAt;
  return isoTime(probeAt === undefined ? retryAt : Math.max(probeAt, retryAt ?? 0));
}

/** What became of each of a subject's events, for each of these subscribers. */
export async function progressOf(
  store: Store,
  subject: string,
  subscribers: StoredSubscriber[],
): Promise<DeliveryProgress[]> {
  // In the order in which an event moves, so that none slips between two reads: stored, owed, and then on record.
  const events: Seen[] = [];
  for await (const { seq, type, at, skip } of store.subjects.everyStoredEvent(subject))
    events.push({ seq, type, at, skip });
  const positions = await Promise.all(
    subscribers.map(({ name }) => store.deliveries.position(name, subject)),
  );
  const [outcomesSince, [about, entries]] = await Promise.all([
    store.meta.get('outcomesSince').then((since = '0') => Number(since)),
    store.subjects.reading(
      subject,
      async (stored) => [stored.head?.about, await store.contents.list(stored, 'outcomes')] as const,
    ),
  ]);
  if (!about) return [];
  const patterns = await Promise.all(subscribers.map((each) => store.subscribers.patternsOf(each)));
  const healths = await Promise.all(subscribers.map(({ name }) => store.health.get(name)));

  return subscribers.map((subscriber, index) => {
    const position = positions[index] as Position;
    const recorded = recordedFor(subscriber, entries);
    return compact({
      subscriber: subscriber.name,
      outcomes: events.map((event) =>
        outcomeOf({ ...subscriber, events: patterns[index] ?? [] }, event, position, recorded, outcomesSince),
      ),
      doneSeq: position.doneSeq ?? events.length,
      lastSeq: events.length,
      attempts: position.attempts,
      nextTryAt: nextTryOf(position, healths[index]),
      deadSeqs: [...position.dead.keys()].sort((a, b) => a - b),
    });
  });
}

/** A lane also runs through events that its subscriber does not want, and may have only those left. */
async function isOwedAny(
  store: Store,
  subject: string,
  doneSeq: number,
  name: string,
  patterns: StoredSubscriber['events'],
): Promise<boolean> {
  for await (const event of store.subjects.everyStoredEvent(subject, doneSeq, EVENTS_PER_CHECK))
    if (isMatch(patterns, event.type) && !isSkipped(event, name)) return true;
  return false;
}

/** The backlog changes while it is read, so a later page may repeat or miss a task. */
export async function listBacklog(
  { store }: Runtime,
  name: string,
  given: PageOptions = {},
): Promise<Page<BacklogEntry>> {
  const options = validate(pageSchema, given);
  const from = decodeCursor(z.int().min(0), options.cursor) ?? 0;
  const to = from + limitOf(options);
  const patterns = await store.subscribers.patternsOf(await requireSubscriber(store, name));
  const health = await store.health.get(name);
  const lanes = await store.deliveries.earliestLanes(name, to + 1);
  const items = await Promise.all(
    lanes.slice(from, to).map(async (lane) => {
      const [subject = '', replayId] = lane.split('#');
      const { agent, taskId } = taskOf(subject);
      const position = await store.deliveries.failures(name, subject, lane);
      const { doneSeq } = position;
      if (doneSeq === undefined) return [];
      if (replayId === undefined && !(await isOwedAny(store, subject, doneSeq, name, patterns))) return [];
      const isTask = subject === taskSubject(agent, taskId);
      return compact({
        agent,
        taskId: isTask ? taskId : undefined,
        isReplay: replayId !== undefined,
        attempts: position.attempts,
        nextTryAt: nextTryOf(position, health),
      });
    }),
  );
  return { items: items.flat(), nextCursor: lanes.length > to ? encodeCursor(to) : null };
}
