// The steps for the registry's keys. Ingest goes on writing there, so each document is changed by compare-and-set.
import type { RegistryKeys } from '../redis/connection/keys.js';
import type { Command } from '../redis/connection/scripts.js';
import type { AgentBreakers } from '../redis/stores/breakers.js';
import type { Health } from '../redis/stores/deliveries/health.js';
import type { StoredSubscriber } from '../redis/stores/deliveries/subscribers.js';
import { setCounts } from '../redis/stores/request-counts.js';
import { pointers, RequestStore, type SendCount } from '../redis/stores/requests.js';
import { bookkeeping, type StoredWebhook } from '../redis/stores/webhooks.js';
import { afterFailure, type Breaker } from '../scheduling/breaker.js';
import type { StoredRequest } from '../tasks/arrival.js';
import { walkHash, type Slot } from './step.js';

type Registry = Slot<RegistryKeys>;

function forEachDocument<Doc>(
  slot: Registry,
  hash: string,
  commandsFor: (doc: Doc, id: string) => Command[],
): Promise<void> {
  return walkHash(slot, hash, async (id) => {
    const json = await slot.db.hget(hash, id);
    return json === null || slot.write(commandsFor(JSON.parse(json) as Doc, id), [[hash, id, json]]);
  });
}

function openBreaker(heldUntil: number, now: number, message = 'It was paused before the upgrade'): Breaker {
  const cause = heldUntil > now ? 'retry-after' : 'unreachable';
  return afterFailure(undefined, { cause, message, retryAfterMs: heldUntil - now }, now);
}

/** Format 1 kept no outcomes. Format 2 noted when it took over, and how far its own upgrade had come. */
export async function dateOutcomes({ db, keys, write }: Registry): Promise<void> {
  const upgradedAt = await db.hget(keys.meta(), 'upgradedAt');
  await write([
    ['HSETNX', keys.meta(), 'outcomesSince', upgradedAt ?? db.now()],
    ['HDEL', keys.meta(), 'upgradedAt', 'upgrade'],
  ]);
}

/** Format 1 had fewer indexes of webhooks and requests. */
export async function indexRegistry(slot: Registry): Promise<void> {
  const { keys } = slot;
  await forEachDocument<StoredWebhook>(slot, keys.webhooks(), (each) => bookkeeping(keys, undefined, each));
  await forEachDocument<StoredRequest>(slot, keys.requests(), (each, key) => pointers(keys, key, each).add);
}

/** Format 2 kept the end of each agent's `Retry-After` in a sorted set. It now holds the agent's own credentials. */
export async function convertHolds({ db, keys, write, each }: Registry): Promise<void> {
  const holds = `${keys.base}holds`;
  await each(await db.use((redis) => redis.zrangebyscore(holds, db.now(), '+inf')), async (agent) => {
    const until = Number(await db.use((redis) => redis.zscore(holds, agent)));
    const breakers: AgentBreakers = { byCredentials: { '': { breaker: openBreaker(until, db.now()) } } };
    if (until > db.now()) await write([['HSETNX', keys.breakers(), agent, JSON.stringify(breakers)]]);
  });
  await write([['UNLINK', holds]]);
}

/** Format 2 had `down` in place of an endpoint's breaker. */
export function convertHealth(slot: Registry): Promise<void> {
  const hash = slot.keys.health();
  type OldHealth = Health & { down?: { heldUntil: number } };
  return forEachDocument<OldHealth>(slot, hash, ({ down, ...health }, name) => {
    if (!down) return [];
    const breaker = openBreaker(down.heldUntil, slot.db.now(), health.lastError?.message);
    return [['HSET', hash, name, JSON.stringify({ ...health, breaker })]];
  });
}

/** Format 2 noted beside an agent's count of sends that it was down. The next queued send finds that out again, and is kept. */
export function trimSendCounts(slot: Registry): Promise<void> {
  const hash = slot.keys.sendCounts();
  return forEachDocument<SendCount>(slot, hash, ({ taken, takenAt }, agent) => [
    ['HSET', hash, agent, JSON.stringify({ taken, takenAt })],
  ]);
}

/** Format 2 searched for the subscribers that are starting, and had a BullMQ queue with a job for each agent's sends. */
export async function listDueWork(slot: Registry): Promise<void> {
  const { db, keys } = slot;
  await forEachDocument<StoredSubscriber>(slot, keys.subscribers(), ({ startingFrom }, name) =>
    startingFrom === undefined ? [] : [['ZADD', keys.starting(), 0, name]],
  );
  const jobs = (await db.use((redis) => redis.hkeys(keys.agents()))).map((agent) => `agent-${agent}`);
  const queueKeys = ['wait', 'active', 'stalled', 'marker', 'meta', 'events', 'id', ...jobs];
  await slot.write(queueKeys.map((name) => ['UNLINK', `${keys.base}send:${name}`]));
}

/** Format 2 counted requests only in each agent's indexes. Requests outlive their agent, so the names come from their keys. */
export async function countRequests({ db, keys, write, each }: Registry): Promise<void> {
  const requests = new RequestStore(db);
  const agents = new Set<string>();
  for await (const key of requests.ids()) agents.add(key.slice(0, key.indexOf(':')));
  await each([...agents], async (agent) => write(setCounts(keys, agent, await requests.counts([agent]))));
}
