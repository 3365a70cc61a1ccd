import {
  addressOf,
  agentChangesSchema,
  agentConfigSchema,
  type AgentChanges,
  type AgentConfig,
} from '../config/agent.js';
import type { Store } from '../redis/store.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import type { StoredWebhook } from '../redis/stores/webhooks.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { canonicalJson } from '../support/ids.js';
import { caseless, patched } from '../support/objects.js';
import { pageInMemory, type Page, type PageOptions } from '../support/paging.js';
import { isoTime } from '../support/text.js';
import { nameSchema, validate } from '../support/validate.js';
import { taskNotice } from '../tasks/arrival.js';
import { encryptCredentials, headersOf, oauth2Of } from './credentials.js';
import { queueStateOf } from './queue-state.js';
import type { AgentRecord, QueueState } from './types.js';

function toRecord(agent: StoredAgent, stats: AgentRecord['stats'], queue: QueueState): AgentRecord {
  const { headers, oauth2, createdAt, updatedAt, ...config } = agent;
  const { encryptedSecret: _secret, ...client } = oauth2 ?? {};
  return {
    ...config,
    ...(oauth2 && { oauth2: client as AgentRecord['oauth2'] }),
    headerNames: headers?.names ?? [],
    stats,
    queue,
    createdAt: isoTime(createdAt),
    updatedAt: isoTime(updatedAt),
  };
}

async function describe(runtime: Runtime, agent: StoredAgent): Promise<AgentRecord> {
  const statsOf = await runtime.store.counters.byAgent();
  return toRecord(agent, statsOf(agent.name), await queueStateOf(runtime, agent));
}

/** With its secrets in the clear. */
function configOf(runtime: Runtime, agent: StoredAgent): AgentConfig {
  const { name: _name, createdAt: _createdAt, updatedAt: _updatedAt, ...config } = agent;
  return { ...config, headers: headersOf(runtime, agent), oauth2: oauth2Of(runtime, agent) };
}

/** Applications set their agents at each start, and that must not end a pause that the agent has asked for. */
function hasChanged(runtime: Runtime, before: StoredAgent, after: StoredAgent): boolean {
  try {
    return canonicalJson(configOf(runtime, before)) !== canonicalJson(configOf(runtime, after));
  } catch {
    // The old secrets cannot be decrypted, and have just been replaced.
    return true;
  }
}

const noSuchAgent = (name: string): InboxError =>
  new InboxError('not_found', `There is no agent "${name}"; add it first`);

export async function requireAgent(store: Store, name: string): Promise<StoredAgent> {
  const agent = await store.agents.get(validate(nameSchema, name, 'agent'));
  if (!agent) throw noSuchAgent(name);
  return agent;
}

/** The webhook that `pushTo` names. Undefined if there is none, or it has been revoked. */
export async function sharedWebhookOf(
  { webhooks }: Store,
  { name, pushTo }: Pick<StoredAgent, 'name' | 'pushTo'>,
): Promise<StoredWebhook | undefined> {
  const webhook = pushTo === undefined ? undefined : await webhooks.get(pushTo);
  return webhook?.agent === name && webhook.scope === 'agent' ? webhook : undefined;
}

/** Due times are only computed when news arrives, so quiet tasks must be rescheduled when their agent's timing changes. */
async function tellOpenTasks({ store, intake }: Runtime, agent: string): Promise<void> {
  for await (const subjects of store.taskIndex.findAll({ agent, open: true }, 1000))
    await Promise.all(subjects.map((subject) => intake.submit(taskNotice(subject, 'agent-changed'))));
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
  const agent = (await store.agents.update(validate(nameSchema, name, 'agent'), async (current) => {
    previous = current;
    const { headers, oauth2, ...config } = validate(agentConfigSchema, configure(current));
    if (
      config.pushTo !== current?.pushTo &&
      config.pushTo !== undefined &&
      !(await sharedWebhookOf(store, { name, ...config }))
    )
      throw new InboxError(
        'invalid_input',
        'pushTo: must be the id of an agent-scoped webhook of this agent',
      );
    const now = Math.max(store.db.now(), (current?.updatedAt ?? 0) + 1);
    const credentials = encryptCredentials(runtime, name, { headers, oauth2 });
    return {
      next: { name, ...config, ...credentials, createdAt: current?.createdAt ?? now, updatedAt: now },
    };
  })) as StoredAgent;
  if (previous && hasChanged(runtime, previous, agent)) await store.breakers.reset(name);
  if (!previous || timingOf(previous) !== timingOf(agent)) await tellOpenTasks(runtime, name);
  // The change may be the one that its blocked tasks are waiting for.
  if (previous) await store.queues.addSweep({ agent: name, tiers: ['rare'] });
  return describe(runtime, agent);
}

export function setAgent(runtime: Runtime, name: string, config: AgentConfig = {}): Promise<AgentRecord> {
  return storeAgent(runtime, name, () => config);
}

export async function updateAgent(runtime: Runtime, name: string, given: AgentChanges): Promise<AgentRecord> {
  const changes = validate(agentChangesSchema, given);
  return storeAgent(runtime, name, (current) => {
    if (!current) throw noSuchAgent(name);
    return patched(configOf(runtime, current), changes, caseless);
  });
}

export async function getAgent(runtime: Runtime, name: string): Promise<AgentRecord | undefined> {
  const agent = await runtime.store.agents.get(validate(nameSchema, name, 'agent'));
  return agent && describe(runtime, agent);
}

export async function listAgents(runtime: Runtime, options: PageOptions = {}): Promise<Page<AgentRecord>> {
  const { store } = runtime;
  const page = pageInMemory(await store.agents.all(), ({ name }) => name, options);
  const statsOf = await store.counters.byAgent();
  const queued = new Set(await store.requests.queuedAgents());
  const items = page.items.map(async (agent) =>
    toRecord(agent, statsOf(agent.name), queued.has(agent.name) ? await queueStateOf(runtime, agent) : {}),
  );
  return { ...page, items: await Promise.all(items) };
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
