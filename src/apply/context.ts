// What is read before a subject's arrivals are judged.
import { addressOf } from '../config/agent.js';
import type { Store } from '../redis/store.js';
import type { ReadRequest } from '../redis/stores/subjects/read.js';
import type { Arrival } from '../tasks/arrival.js';
import type { KeyedArrival } from '../tasks/dedupe-keys.js';
import type { Circumstances } from '../tasks/draft.js';
import { artifactsNeeded } from '../tasks/needs.js';

export function readRequest(subject: string, arrivals: KeyedArrival[]): ReadRequest {
  const dedupeKeys: string[] = [];
  for (const each of arrivals)
    for (const key of each.receiptKeys.concat(each.statusKeys, each.contentKeys)) dedupeKeys.push(key);
  return { subject, dedupeKeys, artifacts: artifactsNeeded(arrivals) };
}

export async function agentFor(
  { agents }: Store,
  name: string,
  arrivals: Arrival[],
): Promise<Circumstances['agent']> {
  // The notice of a change can get here before the signal that clears the cache.
  const hasChanged = arrivals.some(({ update }) => update.kind === 'agent-changed');
  const agent = hasChanged ? await agents.reload(name) : (agents.peek(name) ?? (await agents.cached(name)));
  if (!agent) return { deleted: true };
  const { pollAfterMs, deadlineMs, inputDeadlineMs, fileOrigins } = agent;
  return { canFetch: addressOf(agent) !== undefined, pollAfterMs, deadlineMs, inputDeadlineMs, fileOrigins };
}
