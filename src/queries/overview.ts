import { queueStateOf } from '../agents/queue-state.js';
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

async function sendQueues(runtime: Runtime): Promise<Overview['sendQueues']> {
  const { agents, requests } = runtime.store;
  const counts = await requests.countsByAgent();
  const queuedFor = (name: string): number => counts.get(name)?.queued ?? 0;
  const names = [...counts.keys()].filter((name) => queuedFor(name) > 0).sort();
  return Promise.all(
    (await agents.getMany(names)).map(async (agent) => ({
      agent: agent.name,
      queued: queuedFor(agent.name),
      queue: await queueStateOf(runtime, agent),
    })),
  );
}

export async function getOverview(runtime: Runtime): Promise<Overview> {
  const { store, settings } = runtime;
  const [tasks, queue, subscribers, activity, processes, redis, storage, announced, queues] =
    await Promise.all([
      taskCounts(store),
      queueState(store),
      allSubscribers(store),
      store.counters.byMinute(),
      store.processes.running(),
      redisState(store),
      storageState(store),
      store.meta.get('publicUrl'),
      sendQueues(runtime),
    ]);
  const backlog = sum(subscribers.map((subscriber) => subscriber.backlog));
  const deadLetters = sum(subscribers.map((subscriber) => subscriber.deadLetters));
  return compact({
    tasks,
    queue,
    sendQueues: queues,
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
