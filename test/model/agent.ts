// The agent, on A2A 0.3. Its tasks move only when an operation says so.
import { post } from '../support/inbox.js';
import { at } from '../support/pushes.js';
import { task03 } from '../support/stand-in.js';
import { startServer } from './server.js';

class AgentTask {
  /** Every push that it has sent, so that one can be sent again. */
  pushes = [];
  /** How many messages it has got, replies included. */
  messages = 0;
  /** While this is a promise, `tasks/get` waits for it. */
  slowFetch;
  /** What its result has after its text. */
  fileParts = [];
  #second = 0;

  constructor({ taskId, secret }, webhook) {
    Object.assign(this, { taskId, secret, webhook, contextId: `context-${taskId}` });
  }

  /** Changes the task, and returns the pushes that tell of it. The status is the last. */
  move(state) {
    const { taskId, contextId, secret } = this;
    this.#second += 1;
    this.snapshot = task03(taskId, state, {
      contextId,
      timestamp: at(this.#second),
      messageId: `${taskId}-${this.#second}`,
      question: state === 'input-required' ? `${secret}question ${this.#second}` : undefined,
      texts: state === 'completed' ? [`${secret}result`] : undefined,
    });
    const { artifacts = [], status } = this.snapshot;
    artifacts[0]?.parts.push(...this.fileParts);
    return [
      ...artifacts.map((artifact) => ({ kind: 'artifact-update', taskId, contextId, artifact })),
      { kind: 'status-update', taskId, contextId, status, final: false },
    ];
  }

  /** Resolves to the inbox's answers. */
  async push(bodies) {
    this.pushes = [...new Set([...this.pushes, ...bodies])];
    const answers = [];
    for (const body of bodies) answers.push(await post(this.webhook, body));
    return answers;
  }
}

/** A request may have `beforeAnswer`, which gets its task and the first pushes while the send is still unanswered. */
export async function startAgent(model, sharedWebhook) {
  const tasks = new Map();

  async function send({ message, configuration }) {
    const request = model.requests.find(({ secret }) => message.parts[0].text.startsWith(secret));
    const webhook = request.isShared ? sharedWebhook() : configuration?.pushNotificationConfig;
    const task = tasks.get(request.taskId) ?? new AgentTask(request, webhook);
    tasks.set(request.taskId, task);
    task.messages += 1;
    const pushes = task.move('working');
    task.pushes.push(...pushes);
    const { snapshot } = task;
    if (message.taskId === undefined) await request.beforeAnswer?.(task, pushes);
    return { result: snapshot };
  }

  async function get({ id }) {
    const task = tasks.get(id);
    if (!task) return { error: { code: -32_001, message: 'Task not found' } };
    await task.slowFetch;
    return { result: task.snapshot };
  }

  function cancel({ id }) {
    const task = tasks.get(id);
    if (/working|input-required/.test(task.snapshot.status.state)) task.pushes.push(...task.move('canceled'));
    return { result: task.snapshot };
  }

  const methods = { 'message/send': send, 'tasks/get': get, 'tasks/cancel': cancel };
  const unknown = { error: { code: -32_601, message: 'Method not found' } };
  const server = await startServer(async ({ id, method, params }) => ({
    body: { jsonrpc: '2.0', id, ...((await methods[method]?.(params)) ?? unknown) },
  }));
  return { ...server, taskOf: ({ taskId }) => tasks.get(taskId) };
}
