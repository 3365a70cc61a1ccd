import { Gauge, Registry } from 'prom-client';
import pTimeout from 'p-timeout';
import type { Store } from '../redis/store.js';
import { NO_REQUESTS } from '../redis/stores/request-counts.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { sum } from '../support/objects.js';
import { allSubscribers, queueState } from './overview.js';
import { memoryShare } from './storage.js';

/** The state in Redis. Every process reports the same values. */
async function readGauges(store: Store): Promise<string> {
  const registry = new Registry();
  const gauge = (name: string, help: string, ...labelNames: string[]): Gauge =>
    new Gauge({ name: `a2a_inbox_${name}`, help, labelNames, registers: [registry] });
  const [queue, subscribers, agents, statsOf, requestCounts, open, blocked] = await Promise.all([
    queueState(store),
    allSubscribers(store),
    store.agents.all(),
    store.counters.byAgent(),
    store.requests.countsByAgent(),
    store.taskIndex.count({ open: true }),
    store.taskIndex.count({ blocked: true }),
  ]);

  gauge('open_tasks', 'Tasks that have not ended.').set(open);
  gauge('blocked_tasks', 'Open tasks that cannot be fetched as things stand.').set(blocked);
  gauge('waiting_jobs', 'Jobs that wait to be applied.').set(queue.jobs);
  gauge('oldest_waiting_job_age_seconds', 'How long the oldest of them has waited.').set(
    queue.oldestAgeMs / 1000,
  );

  const stored = gauge('stored_bytes', 'The size of the tasks that are live, packed or archived.', 'place');
  for (const [place, bytes] of Object.entries(await store.counters.bytes())) stored.set({ place }, bytes);
  gauge('redis_memory_ratio', "The share of its maxmemory that Redis's fullest node uses.").set(
    await memoryShare(store),
  );
  gauge('archive_failing', "Whether a worker's last call to the archive failed.").set(
    Number((await store.meta.get('archiveError')) !== undefined),
  );
  gauge('parked_tasks', 'Archived tasks whose late news waits for the archive.').set(
    await store.archived.countParked(),
  );

  const backlog = gauge('backlog', 'Events that a subscriber has yet to get.', 'subscriber');
  const deadLetters = gauge('dead_letters', 'Events that a subscriber gave up on.', 'subscriber');
  const health = gauge('subscriber_health', "1 for a subscriber's present health.", 'subscriber', 'health');
  for (const { name: subscriber, ...counts } of subscribers) {
    for (const each of ['ok', 'failing', 'absent'])
      health.set({ subscriber, health: each }, Number(each === counts.health));
    backlog.set({ subscriber }, counts.backlog);
    deadLetters.set({ subscriber }, counts.deadLetters);
  }

  const endings = gauge('endings', 'Ends of tasks so far, by how they were learnt.', 'agent', 'source');
  const polled = gauge(
    'endings_found_by_polling_ratio',
    'The share of ends that only polling found.',
    'agent',
  );
  const queued = gauge('queued_requests', 'Requests that wait to be sent.', 'agent');
  const pending = gauge('pending_requests', 'Requests that are on their way.', 'agent');
  const unknown = gauge(
    'unknown_requests',
    'Requests that may or may not have reached their agent.',
    'agent',
  );
  gauge('queue_held', 'Whether queued sends are held.').set(Number(await store.requests.isQueueHeld()));
  for (const { name: agent } of agents) {
    const requests = requestCounts.get(agent) ?? NO_REQUESTS;
    queued.set({ agent }, requests.queued);
    pending.set({ agent }, requests.pending);
    unknown.set({ agent }, requests.unknown);
    const counts = statsOf(agent).endings;
    for (const [source, count] of Object.entries(counts)) endings.set({ agent, source }, count);
    polled.set({ agent }, counts.poll / Math.max(1, sum(Object.values(counts))));
  }
  return registry.metrics();
}

/** Still answers while Redis is away, which is when metrics matter most. */
export async function renderMetrics({ store, metrics, runner }: Runtime): Promise<string> {
  // A failure shows as redis_up 0, and the connection logs its cause.
  const shared = await pTimeout(readGauges(store), {
    milliseconds: TIMINGS.redis.metricsTimeoutMs,
    fallback: () => '',
  }).catch(() => '');
  metrics.redisUp.set(shared === '' ? 0 : 1);
  for (const [state, count] of Object.entries(store.db.replicas.counts))
    metrics.replicas.set({ state }, count);
  metrics.loopFailing.reset();
  for (const { name, error } of runner.health())
    metrics.loopFailing.set({ loop: name }, Number(error !== undefined));
  return `${await metrics.registry.metrics()}\n${shared}`;
}
