import { accessOf, type Access } from '../agents/credentials.js';
import { requireAgent } from '../agents/registry.js';
import { readTaskRef } from '../agents/task-refs.js';
import { AgentClient } from '../client/client.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import type { Runtime } from '../runtime.js';
import { newArrival, type Arrival } from '../tasks/arrival.js';
import { fetchStart, type Head } from '../tasks/head.js';
import type { TaskRef } from '../tasks/records.js';
import { erasedError } from './apply-and-read.js';

/** A task, with a client for calling its agent. */
export interface RemoteTask {
  agent: StoredAgent;
  client: AgentClient;
  taskId: string;
  subject: string;
  head: Head | undefined;
}

export async function fetchTask({ agent, client, taskId, head }: RemoteTask): Promise<Arrival> {
  return {
    ...newArrival(agent.name, 'poll', await client.getTask(taskId)),
    ...fetchStart(head),
    isSync: true,
    isFromAdk: client.isFromAdk,
  };
}

export async function openTask(
  runtime: Runtime,
  ref: TaskRef,
  headers?: Access['headers'],
): Promise<RemoteTask> {
  const { agent: name, taskId, subject } = readTaskRef(ref);
  const agent = await requireAgent(runtime.store, name);
  const { head, erased } = await runtime.store.subjects.read(subject);
  if (erased) throw erasedError();
  const access = { ...(await accessOf(runtime, subject, head)), ...(headers && { headers }) };
  return { agent, taskId, subject, head, client: await AgentClient.open(runtime, agent, { taskId, access }) };
}
