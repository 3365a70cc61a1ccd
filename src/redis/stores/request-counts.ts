// How many requests each agent has of each status, in one sorted set. One command reads that for any number of agents.
// It changes in the same guarded write as the request, so it always agrees with the indexes.
import type { StoredRequest } from '../../tasks/arrival.js';
import type { Database } from '../connection/database.js';
import type { RegistryKeys } from '../connection/keys.js';
import type { Command } from '../connection/scripts.js';

/** A request whose task has no record yet still counts as `pending`. */
export type RequestCounts = Record<'queued' | 'pending' | 'failed' | 'unknown', number>;

export const NO_REQUESTS: Readonly<RequestCounts> = { queued: 0, pending: 0, failed: 0, unknown: 0 };

const setOf = (keys: RegistryKeys): string => `${keys.base}request-counts`;

function membersOf(stored: StoredRequest | undefined): string[] {
  if (!stored) return [];
  const { agent, status } = stored.record;
  const statuses = stored.unrecorded ? [status, 'pending'] : [status];
  return statuses.filter((each) => each in NO_REQUESTS).map((each) => `${agent} ${each}`);
}

const withoutZeros = (keys: RegistryKeys): Command => ['ZREMRANGEBYSCORE', setOf(keys), '-inf', 0];

/** The commands that keep the counts in step with a change to one request. */
export function countChange(keys: RegistryKeys, before?: StoredRequest, after?: StoredRequest): Command[] {
  const [was, is] = [membersOf(before), membersOf(after)];
  if (was.join() === is.join()) return [];
  return [
    ...is.map((member) => ['ZINCRBY', setOf(keys), 1, member]),
    ...was.map((member) => ['ZINCRBY', setOf(keys), -1, member]),
    ...(was.length > 0 ? [withoutZeros(keys)] : []),
  ];
}

/** The commands that replace an agent's counts. */
export function setCounts(keys: RegistryKeys, agent: string, counts: RequestCounts): Command[] {
  const scores = Object.entries(counts).flatMap(([status, count]) => [count, `${agent} ${status}`]);
  return [['ZADD', setOf(keys), ...scores], withoutZeros(keys)];
}

/** It leaves out the agents whose requests have all been answered. */
export async function countsByAgent(db: Database): Promise<Map<string, RequestCounts>> {
  const flat = await db.use((redis) => redis.zrange(setOf(db.registry), 0, '-1', 'WITHSCORES'));
  const byAgent = new Map<string, RequestCounts>();
  for (let index = 0; index < flat.length; index += 2) {
    const [agent, status] = (flat[index] as string).split(' ') as [string, keyof RequestCounts];
    byAgent.set(agent, { ...(byAgent.get(agent) ?? NO_REQUESTS), [status]: Number(flat[index + 1]) });
  }
  return byAgent;
}
