// The steps for what subscribers are owed.
import { CRASHES_BEFORE_ALONE, waitingLane, type Lane } from '../delivery/lane.js';
import type { Command } from '../redis/connection/scripts.js';
import type { Stub } from '../redis/stores/deliveries/dead-letters.js';
import { encodeInterests, isSkipped, passes, withReader } from '../redis/stores/deliveries/filters.js';
import { crashesIn } from '../redis/stores/deliveries/runs.js';
import type { StoredSubscriber } from '../redis/stores/deliveries/subscribers.js';
import { readList } from '../redis/stores/lists.js';
import { parseStored } from '../support/objects.js';
import type { Attempt } from '../tasks/events.js';
import { eventId, type StoredEvent } from '../tasks/head.js';
import { walkHash, type Partition } from './step.js';
import { readSubject } from './subjects.js';

/** One subscriber at a time. `subscriber` is undefined if its deletion has yet to reach the partition. */
async function forEachSubscriber(
  { db, keys, each }: Partition,
  visit: (name: string, subscriber: StoredSubscriber | undefined) => Promise<boolean | void>,
): Promise<void> {
  for (const name of await db.use((redis) => redis.hkeys(keys.subscribers()))) {
    const json = await db.hget(db.registry.subscribers(), name);
    await each([name], () => visit(name, parseStored(json)));
  }
}

async function stubReplay(slot: Partition, name: string, oldLane: string): Promise<boolean> {
  const { db, keys } = slot;
  const [, subject, digits] = /^(.*)#(\d+)$/.exec(oldLane) ?? [];
  if (subject === undefined) return true;
  const [seq, lane] = [Number(digits), `${subject}#d${digits}`];
  const [stored, [state, dueAt, attempts, json]] = await Promise.all([
    readSubject(slot, subject),
    db.use((redis) =>
      Promise.all([
        redis.hget(keys.lanes(name), oldLane),
        redis.zscore(keys.owed(name), oldLane),
        redis.hget(keys.attempts(name), oldLane),
        redis.lindex(keys.events(subject), seq - 1),
      ]),
    ),
  ]);
  if (state === null) return true;
  const commands: Command[] = [
    ['HDEL', keys.lanes(name), oldLane],
    ['ZREM', keys.owed(name), oldLane],
    ['HDEL', keys.attempts(name), oldLane],
    ['HDEL', keys.deadOf(subject), `${name} ${seq} replay`],
  ];
  if (stored && json !== null && parseInt(state) < seq) {
    const event = JSON.parse(json) as StoredEvent;
    const stub: Stub = { type: event.type, seq, id: eventId(stored.head.about, event), step: 1 };
    commands.push(
      ['RPUSH', keys.stubs(name, lane), JSON.stringify(stub)],
      ['HSET', keys.lanes(name), lane, 0],
      ['ZADD', keys.owed(name), dueAt ?? db.now(), lane],
      ['HSET', keys.deadOf(subject), `${name} d${seq} replay`, lane],
      ...(attempts === null ? [] : [['HSET', keys.attempts(name), lane, attempts]]),
    );
  }
  return slot.write(commands, [[keys.lanes(name), oldLane, state]]);
}

/** Format 1 named the lane of a replayed dead letter `<subject>#<seq>`, and gave it no stub. */
export function stubReplays(slot: Partition): Promise<void> {
  return forEachSubscriber(slot, (name) =>
    walkHash(slot, slot.keys.lanes(name), (lane) => stubReplay(slot, name, lane)),
  );
}

/** Format 2 stored a filter without its event patterns, and none for a subscriber that wanted all agents and labels. */
export function encodeFilters(slot: Partition): Promise<void> {
  return forEachSubscriber(slot, (name, subscriber) =>
    slot.write([['HSET', slot.keys.filters(), name, encodeInterests([subscriber ?? { events: ['*'] }])]]),
  );
}

async function markSkipped(slot: Partition, subscriber: StoredSubscriber, subject: string): Promise<boolean> {
  const { db, keys } = slot;
  const { name } = subscriber;
  const stored = await readSubject(slot, subject);
  const state = await db.hget(keys.lanes(name), subject);
  if (!stored || state === null) return true;
  const { about } = stored.head;
  for await (const piece of readList(db, keys.events(subject), { from: parseInt(state) })) {
    const commands = piece.flatMap((json): Command[] => {
      const { type, skip, ...event } = JSON.parse(json) as StoredEvent;
      const labels = event.labels ?? about.labels;
      if (isSkipped({ skip }, name) || passes(subscriber, { agent: about.agent, labels })) return [];
      const marked = { type, skip: skip ? `${skip} ${name}` : name, ...event };
      return [
        ['LSET', keys.events(subject), event.seq - 1, JSON.stringify(marked)],
        ['HINCRBY', keys.backlog(name), type, -1],
      ];
    });
    if (commands.length > 0 && !(await stored.write(commands))) return false;
  }
  return true;
}

/** Format 2 applied a subscriber's filter as it delivered. Now a lane delivers every event that is not marked. */
export function markSkippedEvents(slot: Partition): Promise<void> {
  return forEachSubscriber(slot, async (name, subscriber) => {
    if (!subscriber?.agents && !subscriber?.labels) return;
    const lanes = slot.keys.lanes(name);
    await walkHash(slot, lanes, async (lane) => lane.includes('#') || markSkipped(slot, subscriber, lane));
  });
}

/** Format 2 could keep the attempts of a lane that had closed. They may quote content, and no erasure would find them. */
export function dropStrayAttempts(slot: Partition): Promise<void> {
  const { keys } = slot;
  return forEachSubscriber(slot, (name) =>
    walkHash(slot, keys.attempts(name), async (lane) => {
      await slot.write([['HDEL', keys.attempts(name), lane]], [[keys.lanes(name), lane, null]]);
    }),
  );
}

/** Formats 1 and 2 stored a lane as `<done>[~<doubted>] [?]<holder>[+<last>]`, where `?` meant that nothing was begun. */
function toLane(text: string, attempts: Attempt[]): Lane {
  const [, digits, doubted, reserved, holder, last] = /^(\d+)~?(\d*) ?(\??)([^+]*)\+?(\d*)$/.exec(text) ?? [];
  const lane = { ...waitingLane(Number(digits ?? 0)), doubted: Number(doubted) || undefined };
  if (holder && !reserved) return { ...lane, state: 'leased', holder, last: Number(last) || lane.done + 1 };
  return crashesIn(attempts) >= CRASHES_BEFORE_ALONE ? { ...lane, state: 'suspect' } : lane;
}

async function convertLane({ db, keys, write }: Partition, name: string, lane: string): Promise<boolean> {
  const head = keys.head(lane);
  const [text, attempts, [version, readers = null]] = await db.use((redis) =>
    Promise.all([
      redis.hget(keys.lanes(name), lane),
      redis.hget(keys.attempts(name), lane),
      redis.hmget(head, 'version', 'readers'),
    ]),
  );
  if (text === null || text.startsWith('{')) return true;
  const commands = [
    ['HSET', keys.lanes(name), lane, JSON.stringify(toLane(text, parseStored(attempts) ?? []))],
  ];
  // A replay's lane has no head of its own.
  if (version) commands.push(['HSET', head, 'readers', withReader(readers, name)]);
  return write(commands, [[head, 'readers', readers]]);
}

/** Format 2 also did not list the lanes in their subjects' heads, nor the replays by when they are due. */
export function convertLanes(slot: Partition): Promise<void> {
  const { db, keys } = slot;
  return forEachSubscriber(slot, async (name) => {
    await walkHash(slot, keys.lanes(name), (lane) => convertLane(slot, name, lane));
    const ids = await db.use((redis) => redis.hkeys(keys.replays(name)));
    await slot.write(ids.map((id) => ['ZADD', keys.replaysDue(), 0, `${name} ${id}`]));
  });
}
