import type { Store } from '../redis/store.js';
import type { Runtime } from '../runtime.js';
import { describeSubscriber } from '../subscribers/registry.js';
import type { SubscriberRecord } from '../subscribers/types.js';
import { compact, sum } from '../support/objects.js';
import { storageState } from './storage.js';
import type { Overview } from './types.js';

export async function allSubscribers(store: Store): Promise<SubscriberRecord[]> {
  return Promise.all(
    (await store.subscribers.all()).map((subscriber) => describeSubscriber(store, subscriber)),
  );
}

export async function queueState(store: Store): Promise<Overview['queue']> {
  const { jobs, oldestAt = Infinity } = await store.queues.depth();
  return { jobs, oldestAgeMs: Math.max(0, Date.now() - oldestAt) };
}

async function taskCounts({ taskIndex }: Store): Promise<Overview['tasks']> {
  const waiting = (['input-required', 'auth-required'] as const).map((state) =>
    taskIndex.count({ state, open: true }),
  );
  const [open, ...counts] = await Promise.all([taskIndex.count({ open: true }), ...waiting]);
  return { open, waiting: sum(counts) };
}

async function redisState({ server, db }: Store): Promise<Overview['redis']> {
  const [nodes, risks] = await Promise.all([server.memory(), server.risks()]);
  return compact({
    usedBytes: sum(nodes.map(({ usedBytes }) => usedBytes)),
    maxBytes: sum(nodes.map(({ maxBytes = 0 }) => maxBytes)) || undefined,
    partitions: db.partitions.length,
    risks,
  });
}

export async function getOverview({ store, settings }: Runtime): Promise<Overview> {
  const [tasks, queue, subscribers, activity, processes, redis, storage, announced] = await Promise.all([
    taskCounts(store),
    queueState(store),
    allSubscribers(store),
    store.counters.byMinute(),
    store.processes.running(),
    redisState(store),
    storageState(store),
    store.meta.get('publicUrl'),
  ]);
  const backlog = sum(subscribers.map((subscriber) => subscriber.backlog));
  const deadLetters = sum(subscribers.map((subscriber) => subscriber.deadLetters));
  return compact({
    tasks,
    queue,
    backlog,
    deadLetters,
    activity,
    processes: processes.map(({ id, roles, loops = [], startedAt, seenAt }) => ({
      id,
      roles,
      loops,
      startedAt,
      seenAt,
    })),
    redis,
    storage,
    publicUrl: settings.publicUrl ?? announced,
  });
}
