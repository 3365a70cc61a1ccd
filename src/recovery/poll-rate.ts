import { LRUCache } from 'lru-cache';
import type { StoredAgent } from '../redis/stores/agents.js';
import { perInbox, type Runtime } from '../runtime.js';
import { sleep } from '../support/async.js';
import { RateLimit } from '../support/rate-limit.js';
import type { FetchTier } from '../tasks/head.js';

const DEFAULT_POLLS_PER_SECOND = 100;

const ratesOf = perInbox(
  () => new LRUCache<string, RateLimit>({ max: 10_000, memoMethod: () => new RateLimit() }),
);

/** This process's allowance of an agent's `maxPollsPerSecond`. Fetches and searches for tasks share it. */
export function pollRate(
  runtime: Runtime,
  name: string,
  { maxPollsPerSecond: perSecond = DEFAULT_POLLS_PER_SECOND }: Partial<StoredAgent> = {},
): { rate: RateLimit; perSecond: number } {
  return { rate: ratesOf(runtime).memo(name), perSecond };
}

/**
 * Whether these fetches go as fast as the agent answers them. Each confirmation follows an ending that the agent has
 * reported, so the agent sets their pace itself. A limit that the user has set holds for them too.
 */
export function goAtAgentsPace(tier: FetchTier, agent: StoredAgent | undefined): boolean {
  return tier === 'confirm' && agent?.maxPollsPerSecond === undefined;
}

/** Waits until the allowance has room for one call, and spends that. It may overdraw, so that fetches cannot starve it. */
export async function takePoll(runtime: Runtime, agent: StoredAgent, signal: AbortSignal): Promise<void> {
  const { rate, perSecond } = pollRate(runtime, agent.name, agent);
  await sleep(rate.reserve(perSecond), signal);
}
