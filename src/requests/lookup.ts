// Looks for the task of an `unknown` request in its agent's list of tasks. Absence proves nothing, so nothing is sent.
import { addAbortListener } from 'node:events';
import { LRUCache } from 'lru-cache';
import { accessOf, credentialsId, type Access } from '../agents/credentials.js';
import { AgentClient } from '../client/client.js';
import { CallError, cannotWork, METHOD_NOT_FOUND, UNSUPPORTED_OPERATION } from '../client/errors.js';
import type { Scope } from '../client/transport.js';
import { addressOf } from '../config/agent.js';
import { faultReporter } from '../config/logger.js';
import type { SnapshotUpdate } from '../protocol/model.js';
import { takePoll } from '../recovery/poll-rate.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import { keyOf } from '../redis/stores/requests.js';
import { perInbox, type Runtime } from '../runtime.js';
import { backoffByAge } from '../scheduling/backoff.js';
import type { DueWork } from '../scheduling/due-work.js';
import { TIMINGS } from '../scheduling/timings.js';
import { Batcher } from '../support/batcher.js';
import { fingerprint } from '../support/ids.js';
import type { StoredRequest } from '../tasks/arrival.js';
import { recordAnswer, requireUsableIds, type Sent } from './answer.js';
import { accessSubject } from './dispatch.js';
import { whyNoWebhook } from './following.js';

/** An agent that ignores the filter on time must not be read to its end. */
const MAX_PAGES = 100;

interface Search {
  agent: StoredAgent;
  access: Access;
  messageId: string;
  /** For a reply: the task that it answers. */
  taskId?: string;
  /** By the agent's clock, the earliest that the task can be from. */
  since: number;
}

/** Makes one call within the agent's limit on polls. It is cut off if the process stops. */
async function call<Result>(
  runtime: Runtime,
  agent: StoredAgent,
  scope: Partial<Scope>,
  make: (client: AgentClient) => Promise<Result>,
): Promise<Result> {
  const { closing, settings } = runtime;
  await takePoll(runtime, agent, closing);
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(), settings.agentTimeoutMs);
  const listener = addAbortListener(closing, () => controller.abort());
  try {
    return await make(await AgentClient.open(runtime, agent, { ...scope, signal: controller.signal }));
  } finally {
    clearTimeout(timer);
    listener[Symbol.dispose]();
  }
}

const isOlder = ({ status }: SnapshotUpdate, time: number): boolean =>
  Date.parse(status.timestamp ?? '') < time;

/** LangGraph gives each task the history of its whole context, so a message may say that it is another task's. */
function mayBeTaskOf({ messageId, taskId: repliedTo, since }: Search, task: SnapshotUpdate): boolean {
  const { taskId = task.taskId } = task.history.find((message) => message.messageId === messageId) ?? {};
  return !isOlder(task, since) && (taskId === task.taskId || taskId === repliedTo);
}

/** Reads one list for several searches, and resolves to the tasks that hold each one's message. */
async function searchTogether(runtime: Runtime, searches: Search[]): Promise<SnapshotUpdate[][]> {
  const [{ agent, access }] = searches as [Search];
  const since = Math.min(...searches.map((search) => search.since));
  const found = new Map(searches.map(({ messageId }): [string, SnapshotUpdate[]] => [messageId, []]));
  let pageToken: string | undefined;
  for (let pages = 0; pages < MAX_PAGES; pages += 1) {
    const { tasks, nextPageToken } = await call(runtime, agent, { access }, (client) =>
      client.listTasks(since, pageToken),
    );
    for (const task of tasks)
      for (const { role, messageId = '' } of task.history)
        if (role === 'user') found.get(messageId)?.push(task);
    // A2A lists the tasks that changed last first.
    const isThrough = tasks.length > 0 && tasks.every((task) => isOlder(task, since));
    if (isThrough || nextPageToken === undefined || nextPageToken === pageToken) break;
    if ([...found.values()].every(({ length }) => length > 0)) break;
    pageToken = nextPageToken;
  }
  // Oldest first, since a later task may only have inherited the message.
  return searches.map((search) =>
    (found.get(search.messageId) ?? []).filter((task) => mayBeTaskOf(search, task)).reverse(),
  );
}

/** The searches that come due together share one list, if they see the agent through the same credentials. */
const batchersOf = perInbox(
  (runtime) =>
    new LRUCache<string, Batcher<Search, SnapshotUpdate[]>>({
      max: 1000,
      memoMethod: () => new Batcher((searches) => searchTogether(runtime, searches)),
    }),
);

/** Takes a task as the answer that never came. False if it belongs to another request. */
async function adopt(
  runtime: Runtime,
  sent: Omit<Sent, 'client' | 'answer'>,
  listed: SnapshotUpdate,
): Promise<boolean> {
  const { agent, access, request } = sent;
  const { taskId, contextId } = listed;
  const { client, answer } = await call(runtime, agent, { taskId, access }, async (opened) => ({
    client: opened,
    // The list has no artifacts. If the task cannot be fetched either, its record will say why.
    answer: await opened
      .getTask(taskId)
      .catch((error: unknown) => (cannotWork(error) ? listed : Promise.reject(error))),
  }));
  const found = {
    ...sent,
    client,
    answer,
    whyNoWebhook: whyNoWebhook(agent, client),
    whyUnregistered: "The task was found in its agent's list",
  };
  const isUsable = await requireUsableIds(runtime, found).then(
    () => true,
    () => false,
  );
  if (!isUsable) return false;
  // The agent may have the webhook that went with the message, and would push twice to two.
  if (request.webhookId !== undefined)
    await runtime.store.webhooks.bind(request.webhookId, taskId, contextId);
  await recordAnswer(runtime, found);
  runtime.log.info(
    { agent: agent.name, messageId: request.record.messageId, taskId },
    'Found the task of an unknown request',
  );
  return true;
}

/** Resolves to how long to wait before the next search, at the least. Infinity if there is to be none. */
async function lookFor(runtime: Runtime, request: StoredRequest): Promise<number> {
  const { agents, breakers, subjects, db } = runtime.store;
  const { record, queued } = request;
  const agent = await agents.get(record.agent);
  if (!agent || addressOf(agent) === undefined) return Infinity;
  const subject = accessSubject(record);
  const head = record.taskId === undefined ? undefined : await subjects.head(subject);
  const access = await accessOf(runtime, subject, head);
  const heldMs = await breakers.heldMs(agent.name, credentialsId(access));
  if (heldMs > 0) return heldMs;

  const leftAt = queued?.firstTriedAt ?? Date.parse(record.createdAt);
  const since = leftAt - db.clock.aheadMs - TIMINGS.sends.lookupSkewMs;
  const batcher = batchersOf(runtime).memo(fingerprint([agent.name, access]));
  for (const listed of await batcher.add({
    agent,
    access,
    messageId: record.messageId,
    taskId: record.taskId,
    since,
  })) {
    // A push or a late answer may have come meanwhile.
    const current = await runtime.store.requests.get(keyOf(record));
    if (current?.record.status !== 'unknown' || current.record.rpcId !== record.rpcId) return 0;
    if (await adopt(runtime, { agent, access, request, head }, listed)) return Infinity;
  }
  return 0;
}

const hasNoList = ({ rpcCode, status }: CallError): boolean =>
  rpcCode === METHOD_NOT_FOUND || rpcCode === UNSUPPORTED_OPERATION || status === 405 || status === 501;

/** Searches for each unknown request, ever more rarely, for a day. */
export function requestLookups(runtime: Runtime): DueWork {
  const { db, requests } = runtime.store;
  const { lookup, pursueForMs } = TIMINGS.sends;
  const warn = faultReporter(runtime.log, "Could not search an agent's tasks for an unknown request");
  return {
    name: 'lookup',
    failure: 'Cannot look for unknown requests; trying again',
    sets: [{ slot: db.registry, key: db.registry.requestsUnknown() }],
    concurrency: 500,
    run: async (key) => {
      const request = await requests.get(key);
      if (request?.record.status !== 'unknown') return Infinity;
      const waitMs = await lookFor(runtime, request).catch((error: unknown) => {
        if (!(error instanceof CallError)) throw error;
        if (hasNoList(error)) return Infinity;
        if (!runtime.closing.aborted) warn(error);
        return 0;
      });
      const ageMs = db.now() - Date.parse(request.record.updatedAt);
      return ageMs > pursueForMs ? Infinity : db.now() + Math.max(waitMs, backoffByAge(ageMs, lookup));
    },
  };
}
