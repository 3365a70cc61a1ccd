// A subscriber with `from` gets a task's past events before its new ones. So the lanes of the tasks that are not
// settled are wound back before it is given any. The settled tasks follow in a replay.
import pMap from 'p-map';
import { faultReporter } from '../config/logger.js';
import { isPassing } from '../redis/connection/outage.js';
import type { Store } from '../redis/store.js';
import { isSkipped, passes } from '../redis/stores/deliveries/filters.js';
import type { StoredSubscriber } from '../redis/stores/deliveries/subscribers.js';
import { OPEN } from '../redis/stores/subjects/task-index.js';
import type { Runtime } from '../runtime.js';
import type { DueWork } from '../scheduling/due-work.js';
import { phaseOf, type Phase } from '../tasks/phase.js';
import { newCatchUp } from './replay.js';

const BATCH = 200;
const AT_ONCE = 10;

async function rewind(
  store: Store,
  subscriber: StoredSubscriber,
  subject: string,
  since: number,
  only?: Phase,
): Promise<void> {
  const { name } = subscriber;
  do {
    const stored = await store.subjects.read(subject);
    const { head } = stored;
    if (!head || stored.place !== 'live') return;
    // Events without a task have labels of their own, so only the replay can pick among those.
    if (!passes(subscriber, head.task ? head.about : { ...head.about, labels: {} })) return;
    if (only && (!head.task || phaseOf(head.task) !== only)) return;
    const { doneSeq } = await store.deliveries.position(name, subject);
    const types: string[] = [];
    for await (const event of store.subjects.everyStoredEvent(subject)) {
      if (event.seq > (doneSeq ?? head.seq)) break;
      // An earlier subscriber of this name was not owed it, so the lane would pass over it. The replay brings it.
      if (isSkipped(event, name)) types.length = 0;
      else if (types.length > 0 || event.at >= since) types.push(event.type);
    }
    if (types.length === 0 || (await store.replays.rewind(name, stored, doneSeq, types))) return;
  } while (await isStarting(store, name));
}

/** Also tells the partitions, in case the process that registered it died before it did. */
async function isStarting(store: Store, name: string): Promise<boolean> {
  const current = await store.subscribers.get(name);
  if (current?.startingFrom === undefined) return false;
  await store.subscribers.enlist(current);
  return true;
}

/** Safe to repeat, and to run in several workers at once. */
async function catchUp(
  { store, closing }: Runtime,
  subscriber: StoredSubscriber,
  onError: (error: unknown) => void,
): Promise<void> {
  const { name, createdAt, startingFrom: since } = subscriber;
  if (since === undefined || !(await isStarting(store, name))) return;
  // One damaged task must not keep the subscriber from starting.
  const skip = (error: unknown): unknown => (isPassing(error) ? Promise.reject(error) : onError(error));
  const rewindAll = (subjects: string[], only?: Phase): Promise<unknown> =>
    pMap(subjects, (subject) => rewind(store, subscriber, subject, since, only).catch(skip), {
      concurrency: AT_ONCE,
    });
  for (const keys of store.db.partitions) {
    // Lost and unconfirmed tasks are still fetched. They come first, since a lost one can open again with no event.
    for await (const subjects of store.schedule.scheduled(keys, ['rare', 'routine'])) {
      if (closing.aborted) return;
      await rewindAll(subjects, 'ended');
    }
    for await (const subjects of store.taskIndex.walk(keys, OPEN, BATCH)) {
      if (closing.aborted) return;
      await rewindAll(subjects);
    }
    // A task that has ended since the registration has a lane.
    for await (const subjects of store.replays.owedSubjects(keys, name)) await rewindAll(subjects);
  }

  const { agents, labels } = subscriber;
  await store.replays.start(name, newCatchUp('from', { since, until: store.db.now(), agents, labels }));
  const started = await store.subscribers.update(name, (current) =>
    current?.createdAt === createdAt ? { next: { ...current, startingFrom: undefined } } : undefined,
  );
  if (started) await store.subscribers.enlist(started);
  else await store.subscribers.delist(name);
}

export function catchingUp(runtime: Runtime): DueWork {
  const { db, subscribers } = runtime.store;
  const failure = 'Cannot start a subscriber in the past; trying again';
  const onError = faultReporter(runtime.log, failure);
  return {
    name: 'catch-up',
    failure,
    sets: [{ slot: db.registry, key: db.registry.starting() }],
    concurrency: 4,
    run: async (name) => {
      const subscriber = await subscribers.get(name);
      if (subscriber) await catchUp(runtime, subscriber, onError);
      return runtime.closing.aborted ? db.now() : Infinity;
    },
  };
}
