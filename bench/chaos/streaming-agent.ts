// An agent with streams and no push, which gets its messages through the queue.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { defer } from '../../test/support/cleanup.js';
import { chunk03, openStream, rpcError, standIn, task03 } from '../../test/support/stand-in.js';
import { seeded } from './random.js';

export const STREAMING_AGENT = 'streaming';
const CHUNKS = 12;
const SEND_EVERY_MS = 700;

export async function startStreamingAgent({ inbox }, { seed }) {
  const random = seeded(seed, 'streaming');
  /** What the agent itself holds, by task id, which is its message's id. */
  const tasks = new Map();
  const messageIds = [];
  /** The messages that the inbox has accepted. */
  const queued = [];
  let isSending = true;

  const wire = ({ id, status, texts }) =>
    task03(id, status.state, { ...status, texts: texts.length > 0 ? texts : undefined });

  async function play(task) {
    const tell = (result) => task.listeners.forEach((send) => send(result));
    for (let index = 0; index < CHUNKS; index += 1) {
      await sleep(random.between(0, 300));
      task.texts.push(`${index},`);
      tell(chunk03(task.id, `${index},`, index > 0));
    }
    task.status = { state: 'completed', timestamp: new Date().toISOString() };
    tell({
      kind: 'status-update',
      taskId: task.id,
      contextId: 'ctx',
      status: wire(task).status,
      final: true,
    });
  }

  const agent = await standIn({
    streaming: true,
    async send({ message: { messageId: id } }) {
      messageIds.push(id);
      const status = { state: 'working', timestamp: new Date().toISOString() };
      const task = { id, status, texts: [], asks: false, isInOrder: true, listeners: [] };
      tasks.set(id, task);
      // Long enough for a kill to find calls that are open.
      await sleep(100);
      task.played = play(task);
      return wire(task);
    },
    get: ({ id }) => (tasks.has(id) ? wire(tasks.get(id)) : rpcError(-32_001, 'Not found')),
    async subscribe({ id }, request, response) {
      const task = tasks.get(id);
      const send = openStream(request, response);
      send(wire(task));
      task.listeners.push(send);
      await task.played;
    },
  });
  await inbox.agents.set(STREAMING_AGENT, { url: agent.url, updates: 'stream', maxOpenTasks: 8 });

  async function keepSending() {
    while (isSending) {
      // It is refused while Redis is away or nearly full.
      const request = await inbox
        .send(STREAMING_AGENT, 'Go', { queue: true, messageId: randomUUID() })
        .catch(() => {});
      if (request) queued.push(request.messageId);
      await sleep(SEND_EVERY_MS);
    }
  }
  const sending = keepSending();
  const finish = () => ((isSending = false), sending);
  defer(finish);
  return { tasks, messageIds, queued, finish };
}
