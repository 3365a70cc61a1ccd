// An agent with a url, whose tasks each have a webhook of their own. Like the SDKs, it does not retry a push.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { defer } from '../../test/support/cleanup.js';
import { httpAnswer, rpcError, standIn, task03 } from '../../test/support/stand-in.js';
import { until } from '../../test/support/until.js';
import { seeded } from './random.js';
import { statusOf } from './request.js';

export const LIVE_AGENT = 'live';
const CHUNKS = 8;
const PATIENCE_MS = 2500;

/** Keeps `count` conversations going. Half begin with `send`, and half with a webhook that is made by hand. */
export async function startLiveAgent(fleet, { seed, count }) {
  const { inbox } = fleet;
  const random = seeded(seed, 'live');
  /** What the agent itself holds, by task id. */
  const tasks = new Map();
  const messageIds = [];
  const playing = [];
  let state = 'running';

  const wire = ({ id, status, texts }) =>
    task03(id, status.state, { ...status, texts: texts.length > 0 ? texts : undefined });
  const setStatus = (task, name, fields?) =>
    (task.status = { state: name, timestamp: new Date().toISOString(), ...fields });

  async function push({ config }, body) {
    const origin = random.pick(fleet.ingestUrls());
    const headers = { 'x-a2a-notification-token': config.token };
    return (
      origin &&
      (await statusOf(origin + new URL(config.url).pathname, headers, JSON.stringify(body), PATIENCE_MS))
    );
  }

  async function play(task) {
    // The first two race to bind the webhook. One must arrive, or the inbox might never hear of the task.
    const first = wire(task);
    await until(
      async () =>
        state === 'dropped' || (await Promise.all([push(task, first), push(task, first)])).includes(202),
    );
    if (task.asks) {
      setStatus(task, 'input-required', { question: 'Go on?', messageId: `${task.id}-question` });
      void push(task, wire(task));
      while (task.status.state !== 'working' && state !== 'dropped') await sleep(50);
    }
    for (let index = 0; index < CHUNKS; index += 1) {
      await sleep(random.between(0, 100));
      task.texts.push(`${index},`);
      const artifact = { artifactId: 'out', parts: [{ kind: 'text', text: `${index},` }] };
      void push(task, {
        kind: 'artifact-update',
        taskId: task.id,
        contextId: 'ctx',
        artifact,
        append: index > 0,
      });
    }
    setStatus(task, 'completed');
    await push(task, { kind: 'status-update', taskId: task.id, contextId: 'ctx', status: wire(task).status });
  }

  function begin(config) {
    const task = { id: `live-${tasks.size}`, config, texts: [], asks: tasks.size % 3 === 0 };
    setStatus(task, 'working');
    tasks.set(task.id, task);
    playing.push((task.played = play(task)));
    return task;
  }

  const agent = await standIn({
    push: true,
    send({ message, configuration }) {
      messageIds.push(message.messageId);
      const task = tasks.get(message.taskId) ?? begin(configuration.pushNotificationConfig);
      if (message.taskId) setStatus(task, 'working');
      return wire(task);
    },
    // A tenth of the fetches meet a fault of the agent's own.
    get: ({ id }) =>
      random.between(0, 1) < 0.1
        ? httpAnswer(502)
        : tasks.has(id)
          ? wire(tasks.get(id))
          : rpcError(-32_001, 'Not found'),
    'tasks/pushNotificationConfig/get': ({ id }) => ({
      taskId: id,
      pushNotificationConfig: tasks.get(id).config,
    }),
  });
  await inbox.agents.set(LIVE_AGENT, { url: agent.url, pollAfterMs: 3000 });
  // `force` is safe here, since this agent is seen to be waiting still.
  const answer = async (event) =>
    tasks.get(event.taskId)?.status.state === 'input-required' && inbox.reply(event, 'Yes', { force: true });
  await inbox.subscribe('answers', { 'task.input-required': answer }, { retry: { delayMs: 200 } });

  // A reply that meets a kill of Redis ends as unknown, and its question as a dead letter. An operator replays those.
  const replay = () => inbox.deadLetters.replay({ subscriber: 'answers' }).catch(() => 'Redis is away');
  const replaying = setInterval(() => void replay(), 5000);
  defer(() => clearInterval(replaying));

  async function converse(index) {
    while (state === 'running') {
      try {
        const task =
          index % 2 === 0
            ? tasks.get((await inbox.send(LIVE_AGENT, 'Go', { messageId: randomUUID() })).taskId)
            : begin((await inbox.webhooks.create(LIVE_AGENT)).legacyPushNotificationConfig);
        await task.played;
      } catch {
        // Redis is away or nearly full. Whatever the agent has begun all the same is in `tasks`.
      }
      await sleep(500);
    }
  }
  const conversing = Promise.all(Array.from({ length: count }, (_, index) => converse(index)));
  const finish = async (how) => ((state = how), await conversing, await Promise.all(playing));
  defer(() => finish('dropped'));
  return { tasks, messageIds, finish: () => finish('finishing') };
}
