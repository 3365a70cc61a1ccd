// Why an agent's queued sends wait. The workers and the agent's record ask the same questions.
import type { StoredAgent } from '../redis/stores/agents.js';
import type { SendCount } from '../redis/stores/requests.js';
import type { Runtime } from '../runtime.js';
import { isoTime } from '../support/text.js';
import { credentialsOfRequest } from './credentials.js';
import type { QueueState } from './types.js';

/** How many calls to one agent may be open, if it has no `maxOpenTasks`. */
const DEFAULT_AT_ONCE = 16;

/** By the agent's present limit, so that a change counts at once. */
export function rateWaitMs(
  { maxSendsPerSecond }: StoredAgent,
  sent: SendCount | undefined,
  now: number,
): number {
  if (maxSendsPerSecond === undefined) return 0;
  return (sent?.takenAt ?? 0) + Math.ceil(1000 / maxSendsPerSecond) - now;
}

/** Undefined if one more message may leave. */
export async function whyNoPlace(
  { store }: Runtime,
  { name, maxOpenTasks }: StoredAgent,
): Promise<string | undefined> {
  // In this order, since a request counts as pending until its task counts as open.
  const { pending } = await store.requests.counts([name]);
  if (maxOpenTasks === undefined)
    return pending >= DEFAULT_AT_ONCE
      ? `${DEFAULT_AT_ONCE} calls are open, which is the limit without maxOpenTasks`
      : undefined;
  const open = pending < maxOpenTasks ? await store.taskIndex.count({ agent: name, open: true }) : 0;
  return pending + open >= maxOpenTasks ? `The agent is at its maxOpenTasks of ${maxOpenTasks}` : undefined;
}

export async function queueStateOf(runtime: Runtime, agent: StoredAgent): Promise<QueueState> {
  const { store } = runtime;
  const [oldest] = await store.requests.queuedAfter(agent.name, undefined, 1);
  if (!oldest) return {};
  const since = oldest.record.createdAt;
  if (await store.requests.isQueueHeld())
    return { waitingFor: 'held', since, message: 'The queue is held; run "a2a-inbox queue release"' };
  if (!(await store.processes.isPlayed('worker'))) return { since, message: 'No worker is running' };

  const all = await store.breakers.get(agent.name);
  const breaker =
    all && (all.away ?? all.byCredentials[await credentialsOfRequest(runtime, oldest.record)]?.breaker);
  if (breaker) return { waitingFor: breaker.cause, since: isoTime(breaker.since), message: breaker.message };

  const isTooSoon = rateWaitMs(agent, await store.sendCounts.get(agent.name), store.db.now()) > 0;
  const message = isTooSoon
    ? `The agent is at its maxSendsPerSecond of ${agent.maxSendsPerSecond}`
    : ((await whyNoPlace(runtime, agent)) ??
      ((await runtime.intake.hasRoom()) ? undefined : 'Redis has no room for more tasks'));
  return message === undefined ? {} : { waitingFor: 'limit', since, message };
}
