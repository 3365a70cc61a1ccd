import { agentConfigSchema, type AgentConfig } from '../config/agent.js';
import type { Store, StoredAgent } from '../redis/store.js';
import { idInEntry } from '../redis/stores/indexes.js';
import type { AgentStats } from '../redis/stores/notifications/counters.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { compact } from '../support/objects.js';
import { pageInMemory, type Page, type PageOptions } from '../support/paging.js';
import { isoTime } from '../support/text.js';
import { nameSchema, validate } from '../support/validate.js';
import { taskNotice } from '../tasks/arrival.js';
import type { AgentRecord } from './types.js';

const ownerOf = (name: string): string => `agent ${name}`;

function toRecord({ headers, createdAt, updatedAt, ...config }: StoredAgent, stats: AgentStats): AgentRecord {
  return {
    ...config,
    headerNames: headers?.names ?? [],
    stats,
    createdAt: isoTime(createdAt),
    updatedAt: isoTime(updatedAt),
  };
}

export async function requireAgent(store: Store, name: string): Promise<StoredAgent> {
  const agent = await store.agents.get(validate(nameSchema, name, 'agent'));
  if (!agent) throw new InboxError('not_found', `There is no agent "${name}"; add it first`);
  return agent;
}

export function headersOf({ secrets }: Runtime, { name, headers }: StoredAgent): Record<string, string> {
  return headers
    ? (JSON.parse(secrets.decrypt(headers.encrypted, ownerOf(name))) as Record<string, string>)
    : {};
}

function encryptHeaders(
  { secrets }: Runtime,
  name: string,
  headers: Record<string, string> = {},
): StoredAgent['headers'] {
  const names = Object.keys(headers);
  return names.length > 0
    ? { names, encrypted: secrets.encrypt(JSON.stringify(headers), ownerOf(name)) }
    : undefined;
}

/** Due times are worked out as news arrives, so a silent task must be told of a change in its agent's timing. */
async function tellOpenTasks({ store, intake }: Runtime, agent: string): Promise<void> {
  let before: string | undefined;
  do {
    const { entries, next } = await store.taskIndex.find({ agent, open: true }, 1000, before);
    await Promise.all(entries.map((entry) => intake.submit(taskNotice(idInEntry(entry), 'agent-changed'))));
    before = next;
  } while (before);
}

export async function setAgent(
  runtime: Runtime,
  name: string,
  config: AgentConfig = {},
): Promise<AgentRecord> {
  const { store } = runtime;
  validate(nameSchema, name, 'agent');
  const { headers, ...rest } = validate(agentConfigSchema, config);
  const now = Date.now();
  const agent = compact({
    name,
    ...rest,
    headers: encryptHeaders(runtime, name, headers),
    createdAt: now,
    updatedAt: now,
  });

  let previous: StoredAgent | undefined;
  await store.agents.update(name, (current) => {
    previous = current;
    agent.createdAt = current?.createdAt ?? now;
    return { next: agent };
  });
  const timing = ['url', 'pollAfterMs', 'deadlineMs', 'inputDeadlineMs'] as const;
  if (timing.some((field) => previous?.[field] !== agent[field])) await tellOpenTasks(runtime, name);
  // The change may be the one that its blocked tasks are waiting for.
  if (previous) await store.queues.addSweep({ agent: name, tiers: ['rare'] });
  return toRecord(agent, (await store.counters.byAgent())(name));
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

/** Puts every agent's headers under the current INBOX_SECRET. */
export async function reencryptAgents(runtime: Runtime): Promise<void> {
  for (const { name } of await runtime.store.agents.all()) {
    await runtime.store.agents.update(
      name,
      (agent) =>
        agent?.headers && {
          next: { ...agent, headers: encryptHeaders(runtime, name, headersOf(runtime, agent)) },
        },
    );
  }
}
