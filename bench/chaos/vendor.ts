// The agent that customers send to. Each message says how its task is to end, and what file its result is to have.
import { createCipheriv, hash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { defer } from '../../test/support/cleanup.js';
import { LARGE } from '../../test/support/files.js';
import { serve } from '../../test/support/http.js';
import { httpAnswer, rpcError, standIn, task03 } from '../../test/support/stand-in.js';
import { until } from '../../test/support/until.js';
import type { Fleet } from './fleet.js';
import { seeded } from './random.js';
import { statusOf } from './request.js';

export const VENDOR = 'vendor';
const PATIENCE_MS = 2500;
const CHUNKS = 4;
/** `chunked` is pushed piece by piece, `large` comes only with a fetch, and `linked` is on another origin. */
const FILE_BYTES = { chunked: 80_000, large: LARGE + 40_000, linked: 300_000 };

export interface Job {
  /** Also its task's id, and the end of its messageId. It begins with its customer's name. */
  id: string;
  /** A task that never ends by itself waits to be canceled. */
  ends: 'completed' | 'failed' | 'never';
  file?: keyof typeof FILE_BYTES;
}

interface Task extends Job {
  config: { url: string; token: string };
  status: { state: string; timestamp: string };
  texts: string[];
  asks: false;
}

export interface Vendor {
  /** What the agent itself holds, by task id. */
  tasks: Map<string, Task>;
  messageIds: string[];
}

/** Bytes that do not compress and that differ for each task, made anew whenever they are needed. */
export function bytesOf({ id, file }: Job): Buffer {
  const cipher = createCipheriv('aes-256-ctr', hash('sha256', id, 'buffer'), Buffer.alloc(16));
  return cipher.update(Buffer.alloc(file ? FILE_BYTES[file] : 0));
}

function chunksOf(job: Job): object[] {
  const bytes = bytesOf(job);
  const size = Math.ceil(bytes.length / CHUNKS);
  return Array.from({ length: CHUNKS }, (_, index) => ({
    kind: 'file',
    file: { name: 'result.bin', bytes: bytes.toString('base64', index * size, (index + 1) * size) },
  }));
}

export async function startVendor(fleet: Fleet, { seed }: { seed: number }): Promise<Vendor> {
  const random = seeded(seed, VENDOR);
  const tasks = new Map<string, Task>();
  const messageIds: string[] = [];
  let isDropped = false;
  defer(() => void (isDropped = true));

  // A tenth of the fetches and downloads meet a fault of the agent's own.
  const fails = (): boolean => random.between(0, 1) < 0.1;
  const store = await serve((request, response) =>
    fails() ? response.writeHead(502).end() : response.end(bytesOf(tasks.get(request.url.slice(1)) as Task)),
  );

  const statusNow = (state: string): Task['status'] => ({ state, timestamp: new Date().toISOString() });
  const brief = ({ id, status, texts }: Task) =>
    task03(id, status.state, { ...status, texts, contextId: id });
  function whole(task: Task): object {
    const wire = brief(task);
    if (!task.file || task.status.state !== 'completed') return wire;
    const link = { kind: 'file', file: { name: 'result.bin', uri: `${store.url}/${task.id}` } };
    const parts = task.file === 'linked' ? [link] : chunksOf(task);
    return { ...wire, artifacts: [...wire.artifacts, { artifactId: 'file', parts }] };
  }

  async function push({ config }: Task, body: object): Promise<boolean> {
    const origin = random.pick(fleet.ingestUrls());
    if (!origin) return false;
    const headers = { 'x-a2a-notification-token': config.token };
    return (
      (await statusOf(origin + new URL(config.url).pathname, headers, JSON.stringify(body), PATIENCE_MS)) ===
      202
    );
  }

  async function play(task: Task): Promise<void> {
    const ids = { taskId: task.id, contextId: task.id };
    // One push must arrive, since the answer to the send may be lost. If none does, the ledger misses the task.
    const first = brief(task);
    await until(async () => isDropped || (await push(task, first))).catch(() => {});
    await sleep(random.between(0, 1000));
    if (task.file === 'chunked')
      for (const [index, part] of chunksOf(task).entries()) {
        const artifact = { artifactId: 'file', parts: [part] };
        await push(task, { kind: 'artifact-update', ...ids, artifact, append: index > 0 });
      }
    if (task.ends === 'never' || task.status.state !== 'working') return;
    task.status = statusNow(task.ends);
    await push(task, { kind: 'status-update', ...ids, status: task.status });
  }

  const notFound = rpcError(-32_001, 'Not found');
  const agent = await standIn({
    push: true,
    send({ message, configuration }) {
      messageIds.push(message.messageId);
      const job: Job = JSON.parse(message.parts[0].text);
      const config = configuration.pushNotificationConfig;
      const task: Task = { ...job, config, status: statusNow('working'), texts: [job.id], asks: false };
      tasks.set(job.id, task);
      void play(task);
      return brief(task);
    },
    get({ id }) {
      const task = tasks.get(id);
      return fails() ? httpAnswer(502) : task ? whole(task) : notFound;
    },
    cancel({ id }) {
      const task = tasks.get(id);
      if (!task) return notFound;
      if (task.status.state !== 'working') return rpcError(-32_002, 'It has ended');
      task.status = statusNow('canceled');
      return whole(task);
    },
    'tasks/pushNotificationConfig/get': ({ id }) => ({
      taskId: id,
      pushNotificationConfig: tasks.get(id)?.config,
    }),
  });
  await fleet.inbox.agents.set(VENDOR, { url: agent.url, pollAfterMs: 3000, fileOrigins: [store.url] });
  return { tasks, messageIds };
}
