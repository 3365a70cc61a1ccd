import pMap from 'p-map';
import type { PartitionKeys } from '../redis/connection/keys.js';
import { throughOutage } from '../redis/connection/outage.js';
import type { Stub } from '../redis/stores/deliveries/dead-letters.js';
import { passes } from '../redis/stores/deliveries/filters.js';
import type { Replay, Selection } from '../redis/stores/deliveries/replays.js';
import type { StoredSubscriber } from '../redis/stores/deliveries/subscribers.js';
import { idInEntry } from '../redis/stores/indexes.js';
import { indexesFor, TASKLESS } from '../redis/stores/subjects/task-index.js';
import type { Runtime } from '../runtime.js';
import { backoffByAge } from '../scheduling/backoff.js';
import type { DueWork } from '../scheduling/due-work.js';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import { uniqueId } from '../support/ids.js';
import { msOf, validate } from '../support/validate.js';
import { taskOf } from '../tasks/arrival.js';
import { isMatch } from '../tasks/events.js';
import { eventId, splitLabel, type Head } from '../tasks/head.js';
import { progressOf } from './progress.js';
import { requireSubscriber } from './registry.js';
import { eventReplaySchema } from './schemas.js';
import type { ReplayOptions } from './types.js';

/** For each replay and partition. New events wait behind none of these lanes, but they share the handlers. */
const MAX_OPEN_LANES = 40;
const EVENTS_PER_SECOND = 1000;
const ENTRIES_PER_READ = 200;
/** Each may hold a whole pack in memory. */
const AT_ONCE = 10;

const NEVER_OWED = new Set<unknown>(['earlier', 'unwanted']);

type Lane = [subject: string, stubs: Stub[]];

function newReplay(id: string, selection: Selection): Replay {
  const [label] = Object.entries(selection.labels ?? {});
  const agent = selection.agents?.length === 1 ? selection.agents[0] : undefined;
  const narrowest = indexesFor({ agent, labels: label && [label] }).at(-1) as string;
  return { id, selection, indexes: [narrowest, TASKLESS], after: '', open: [], nextAt: 0 };
}

/** A replay of the events that the subscriber has never been owed. */
export function newCatchUp(id: string, { since, until, agents, labels }: Omit<Selection, 'endAt'>): Replay {
  return newReplay(id, { since, until, endAt: until, agents, labels, isCatchUp: true });
}

function mayMatch(
  subscriber: StoredSubscriber,
  selection: Selection,
  { about, task, updatedAt }: Head,
): boolean {
  return (
    updatedAt >= selection.since - TIMINGS.delivery.replaySkewMs &&
    (!task || (passes(subscriber, about) && passes(selection, about)))
  );
}

async function stubsFor(
  { store }: Runtime,
  subscriber: StoredSubscriber,
  selection: Selection,
  subject: string,
  { about }: Head,
): Promise<Stub[]> {
  const { since, until, events = ['*'], isCatchUp } = selection;
  const [progress] = isCatchUp ? await progressOf(store, subject, [subscriber]) : [];
  const stubs: Stub[] = [];
  for await (const event of store.subjects.everyStoredEvent(subject)) {
    const { type, seq, at, labels = about.labels } = event;
    if (at < since || at >= until || event.erased) continue;
    if (isCatchUp && !NEVER_OWED.has(progress?.outcomes[seq - 1]?.outcome)) continue;
    if (!isMatch(subscriber.events, type) || !isMatch(events, type)) continue;
    const traits = { ...about, labels };
    if (passes(subscriber, traits) && passes(selection, traits))
      stubs.push({ type, seq, id: eventId(about, event), step: stubs.length + 1 });
  }
  return stubs;
}

/** Walks on through a partition's subjects, until `room` of them may have events. Gives their lanes, and the cursor after them. */
async function walk(
  runtime: Runtime,
  keys: PartitionKeys,
  subscriber: StoredSubscriber,
  { selection, indexes, after }: Replay,
  room: number,
): Promise<{ lanes: Lane[]; cursor: Pick<Replay, 'indexes' | 'after'> }> {
  const { store, log } = runtime;
  const skipDamaged =
    (subject: string) =>
    (error: InboxError): undefined => {
      if (error.code !== 'archive_damaged' && error.code !== 'internal') throw error;
      log.error(
        { subscriber: subscriber.name, ...taskOf(subject), error: error.message },
        'A replay leaves out a task that cannot be read',
      );
    };
  const limit = Math.min(ENTRIES_PER_READ, 4 * room);
  const entries = await store.taskIndex.oldest(keys, indexes[0] as string, after, limit);
  const heads = await Promise.all(
    entries.map(idInEntry).map((subject) => store.subjects.head(subject).catch(skipDamaged(subject))),
  );
  const candidates = entries
    .map((entry, index) => ({ entry, head: heads[index] as Head }))
    .filter(({ head }) => head && mayMatch(subscriber, selection, head));
  const taken = candidates.slice(0, room);
  const toLane = async ({ entry, head }: { entry: string; head: Head }): Promise<Lane> => {
    const subject = idInEntry(entry);
    const stubs = await stubsFor(runtime, subscriber, selection, subject, head).catch(skipDamaged(subject));
    return [subject, stubs ?? []];
  };
  const lanes = await pMap(taken, toLane, { concurrency: AT_ONCE });
  const last = candidates.length > room ? taken.at(-1)?.entry : entries.at(-1);
  // Without an end, a walk could chase new tasks for ever.
  const isThrough = last === undefined || parseInt(last) > selection.endAt;
  return {
    lanes: lanes.filter(([, stubs]) => stubs.length > 0),
    cursor: isThrough ? { indexes: indexes.slice(1), after: '' } : { indexes, after: last },
  };
}

const sizeOfLanes = (lanes: Lane[]): number => lanes.reduce((sum, [, { length }]) => sum + length, 0);

/** Counts the events, and unless that is all that is wanted, leaves their delivery to the workers. */
export async function replayEvents(
  runtime: Runtime,
  name: string,
  options: ReplayOptions,
): Promise<{ replayed: number }> {
  const { store } = runtime;
  const { since, until, events, agent, label = [], dryRun } = validate(eventReplaySchema, options);
  const subscriber = await requireSubscriber(store, name);
  const now = store.db.now();
  const period = {
    since: msOf(since) as number,
    until: Math.min(msOf(until) ?? Infinity, now + 1),
    endAt: now,
  };
  if (period.since >= period.until)
    throw new InboxError('invalid_input', `since: must be before ${until ? 'until and ' : ''}now`);
  const labels = Object.fromEntries(label.map(splitLabel));
  if (Object.keys(labels).length < new Set(label).size)
    throw new InboxError('invalid_input', 'label: has two values for one key');
  const agents = agent ? [agent] : undefined;
  const replay = newReplay(`r${uniqueId()}`, { ...period, events, agents, labels });

  // Counting can take minutes, which a short outage of Redis should not waste. Starting twice starts one replay.
  const patiently = <T>(work: () => Promise<T>): Promise<T> =>
    throughOutage(work, AbortSignal.timeout(TIMINGS.redis.outageTimeoutMs));
  let replayed = 0;
  for (const keys of store.db.partitions) {
    for (let counting = replay; counting.indexes.length > 0;) {
      const { lanes, cursor } = await patiently(() =>
        walk(runtime, keys, subscriber, counting, ENTRIES_PER_READ),
      );
      replayed += sizeOfLanes(lanes);
      counting = { ...counting, ...cursor };
    }
  }
  // Only the start waits for the replicas, so that a failover during the count does not put it in doubt.
  if (!dryRun && replayed > 0)
    await patiently(() => store.db.replicas.confirmEverywhere(() => store.replays.start(name, replay)));
  return { replayed };
}

/** Opens a replay's next lanes, if its last ones are nearly done. Resolves to when it can go on. */
async function stepReplay(runtime: Runtime, keys: PartitionKeys, name: string, id: string): Promise<number> {
  const { db, subscribers, replays: stored } = runtime.store;
  const [subscriber, all] = await Promise.all([subscribers.get(name), stored.of(keys, name)]);
  const replay = all.find((each) => each.id === id);
  if (!subscriber || !replay) return Infinity;
  const startedAt = db.now();
  if (replay.nextAt > startedAt) return replay.nextAt;
  const open = await stored.stillOpen(keys, name, replay);
  if (open.length > MAX_OPEN_LANES / 2)
    return db.now() + backoffByAge(startedAt - replay.nextAt, TIMINGS.delivery.replayWait);
  const { lanes, cursor } = await walk(runtime, keys, subscriber, replay, MAX_OPEN_LANES - open.length);
  const next = {
    ...replay,
    ...cursor,
    open: [...open, ...lanes.map(([subject]) => subject)],
    nextAt: startedAt + Math.ceil((1000 * sizeOfLanes(lanes)) / EVENTS_PER_SECOND),
  };
  await runtime.intake.reserve(JSON.stringify(lanes).length);
  await stored.step(keys, name, replay, next, lanes);
  return next.nextAt;
}

export function replays(runtime: Runtime): DueWork {
  return {
    name: 'replay',
    failure: 'Cannot replay events; trying again',
    sets: runtime.store.db.partitions.map((slot) => ({ slot, key: slot.replaysDue() })),
    concurrency: 16,
    run: (member, { set }) =>
      stepReplay(runtime, set.slot as PartitionKeys, ...(member.split(' ') as [string, string])),
  };
}
