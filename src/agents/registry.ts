import {
  addressOf,
  agentChangesSchema,
  agentConfigSchema,
  type AgentChanges,
  type AgentConfig,
} from '../config/agent.js';
import type { Store } from '../redis/store.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import { idInEntry } from '../redis/stores/indexes.js';
import type { AgentStats } from '../redis/stores/notifications/counters.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { caseless, patched } from '../support/objects.js';
import { pageInMemory, type Page, type PageOptions } from '../support/paging.js';
import { isoTime } from '../support/text.js';
import { nameSchema, validate } from '../support/validate.js';
import { taskNotice } from '../tasks/arrival.js';
import { encryptCredentials, headersOf, oauth2Of } from './credentials.js';
import type { AgentRecord } from './types.js';

function toRecord(
  { headers, oauth2, createdAt, updatedAt, ...config }: StoredAgent,
  stats: AgentStats,
): AgentRecord {
  const withoutSecret = ({
    encryptedSecret: _secret,
    ...rest
  }: NonNullable<typeof oauth2>): AgentRecord['oauth2'] => rest;
  return {
    ...config,
    ...(oauth2 && { oauth2: withoutSecret(oauth2) }),
    headerNames: headers?.names ?? [],
    stats,
    createdAt: isoTime(createdAt),
    updatedAt: isoTime(updatedAt),
  };
}

const noSuchAgent = (name: string): InboxError =>
  new InboxError('not_found', `There is no agent "${name}"; add it first`);

export async function requireAgent(store: Store, name: string): Promise<StoredAgent> {
  const agent = await store.agents.get(validate(nameSchema, name, 'agent'));
  if (!agent) throw noSuchAgent(name);
  return agent;
}

/** Due times are only computed when news arrives, so quiet tasks must be rescheduled when their agent's timing changes. */
async function tellOpenTasks({ store, intake }: Runtime, agent: string): Promise<void> {
  let before: string | undefined;
  do {
    const { entries, next } = await store.taskIndex.find({ agent, open: true }, 1000, before);
    await Promise.all(entries.map((entry) => intake.submit(taskNotice(idInEntry(entry), 'agent-changed'))));
    before = next;
  } while (before);
}

const timingOf = (agent: Partial<StoredAgent> = {}): string =>
  JSON.stringify([addressOf(agent), agent.pollAfterMs, agent.deadlineMs, agent.inputDeadlineMs]);

async function storeAgent(
  runtime: Runtime,
  name: string,
  configure: (current: StoredAgent | undefined) => unknown,
): Promise<AgentRecord> {
  const { store } = runtime;
  let previous: StoredAgent | undefined;
  const agent = (await store.agents.update(validate(nameSchema, name, 'agent'), (current) => {
    previous = current;
    const { headers, oauth2, ...config } = validate(agentConfigSchema, configure(current));
    const now = Math.max(Date.now(), (current?.updatedAt ?? 0) + 1);
    return {
      next: {
        name,
        ...config,
        ...encryptCredentials(runtime, name, { headers, oauth2 }),
        createdAt: current?.createdAt ?? now,
        updatedAt: now,
      },
    };
  })) as StoredAgent;
  if (!previous || timingOf(previous) !== timingOf(agent)) await tellOpenTasks(runtime, name);
  // The change may be the one that its blocked tasks are waiting for.
  if (previous) await store.queues.addSweep({ agent: name, tiers: ['rare'] });
  return toRecord(agent, (await store.counters.byAgent())(name));
}

export function setAgent(runtime: Runtime, name: string, config: AgentConfig = {}): Promise<AgentRecord> {
  return storeAgent(runtime, name, () => config);
}

export async function updateAgent(runtime: Runtime, name: string, given: AgentChanges): Promise<AgentRecord> {
  const changes = validate(agentChangesSchema, given);
  return storeAgent(runtime, name, (current) => {
    if (!current) throw noSuchAgent(name);
    const { name: _name, createdAt: _createdAt, updatedAt: _updatedAt, ...config } = current;
    return patched(
      { ...config, headers: headersOf(runtime, current), oauth2: oauth2Of(runtime, current) },
      changes,
      caseless,
    );
  });
}

export async function getAgent({ store }: Runtime, name: string): Promise<AgentRecord | undefined> {
  const agent = await store.agents.get(validate(nameSchema, name, 'agent'));
  return agent && toRecord(agent, (await store.counters.byAgent())(name));
}

export async function listAgents({ store }: Runtime, options: PageOptions = {}): Promise<Page<AgentRecord>> {
  const page = pageInMemory(await store.agents.all(), ({ name }) => name, options);
  const statsOf = await store.counters.byAgent();
  return { ...page, items: page.items.map((agent) => toRecord(agent, statsOf(agent.name))) };
}

export async function deleteAgent(runtime: Runtime, name: string): Promise<void> {
  const { store } = runtime;
  await requireAgent(store, name);
  // Webhooks go first: one that was left behind would work again under a new agent of this name.
  for (;;) {
    const { items } = await store.webhooks.newest(name, { limit: 200 });
    if (items.length === 0) break;
    await Promise.all(items.map(({ id }) => store.webhooks.delete(id)));
  }
  await store.counters.forget(name);
  await store.agents.delete(name);
  await tellOpenTasks(runtime, name);
}
