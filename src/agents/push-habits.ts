// Whether an agent's pushes arrive. A webhook that it cannot reach can cost an agent seconds for each event,
// so one that has brought nothing for several tasks is no longer offered.
import { isTerminal } from '../protocol/model.js';
import type { Habits } from '../redis/stores/habits.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import type { Head } from '../tasks/head.js';

export const MAX_UNPUSHED_TASKS = 5;

const countFor = (unpushed: Habits['unpushed'], publicUrl: string): number =>
  unpushed?.publicUrl === publicUrl ? unpushed.count : 0;

/** Whether a push has reached this address, and no task has ended without one since. */
export async function arePushesProven(
  { store }: Runtime,
  agent: string,
  publicUrl: string,
): Promise<boolean> {
  const [hasReached, habits] = await Promise.all([
    store.agents.hasPushReached(agent, publicUrl),
    store.habits.get(agent),
  ]);
  return hasReached && countFor(habits?.unpushed, publicUrl) === 0;
}

/** Whether the next task should be offered a webhook. Of the callers that find a retry due, only one is told yes. */
export async function isWebhookWorthOffering(
  { store }: Runtime,
  agent: string,
  publicUrl: string,
): Promise<boolean> {
  let isWithdrawn = false;
  const isRetry = await store.habits.change(agent, 'unpushed', (unpushed) => {
    const now = store.db.now();
    isWithdrawn = countFor(unpushed, publicUrl) >= MAX_UNPUSHED_TASKS;
    return unpushed && isWithdrawn && now >= unpushed.retryAt
      ? { ...unpushed, retryAt: now + TIMINGS.agents.offerWebhookMs }
      : unpushed;
  });
  return isRetry || !isWithdrawn;
}

export async function forgetUnpushedTasks({ store }: Runtime, agent: string): Promise<void> {
  await store.habits.change(agent, 'unpushed', () => undefined);
}

/** Counts a task that has just ended with no push, and starts the count again at a task's first push. */
export function notePushHabit(
  runtime: Runtime,
  before: Head | undefined,
  { about, task }: Head,
): Promise<unknown> | undefined {
  const { store } = runtime;
  const publicUrl = task?.offeredUrl;
  if (!task || publicUrl === undefined) return undefined;
  const was = before?.task?.offeredUrl === undefined ? undefined : before.task;
  if (task.pushed) return was?.pushed ? undefined : forgetUnpushedTasks(runtime, about.agent);
  if (!isTerminal(task.state) || (was && isTerminal(was.state))) return undefined;
  return store.habits.change(about.agent, 'unpushed', (unpushed) => ({
    publicUrl,
    count: countFor(unpushed, publicUrl) + 1,
    retryAt: store.db.now() + TIMINGS.agents.offerWebhookMs,
  }));
}
