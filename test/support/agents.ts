// Real agents on both generations of the official SDK. They play the same scripts.
import { randomUUID } from 'node:crypto';
import { AgentCard, Message, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from '@a2a-js/sdk';
import * as server1 from '@a2a-js/sdk/server';
import * as express1 from '@a2a-js/sdk/server/express';
import * as server03 from 'a2a-sdk-0.3/server';
import * as express03 from 'a2a-sdk-0.3/server/express';
import express from 'express';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { serve } from './http.js';

export const SDKS = ['1.x', '0.3'];

/** A script is chosen by the first word of the task's first message. `turn.answers` holds the later ones. */
const SCRIPTS = {
  async chunks(turn) {
    await turn.status('working');
    await turn.stream('out', ['1', '0', '0', '!']);
    await turn.status('completed');
  },
  /** Works until the test calls `agent.release()`. */
  async held(turn) {
    await turn.status('working');
    await turn.released;
    if (!turn.isCanceled()) await SCRIPTS.chunks(turn);
  },
  /** Asks the same thing twice. */
  async ask(turn) {
    await turn.status('working');
    if (turn.answers.length < 2) return turn.status('input-required', 'Which city?');
    await turn.stream('out', [turn.answers.join(' and ')]);
    await turn.status('completed', 'Booked.');
  },
  async echo(turn) {
    await turn.stream(randomUUID(), [turn.text], 'report');
    await turn.status('completed');
  },
  fail: (turn) => turn.status('failed', 'It broke.'),
};

const card = (capabilities) => ({
  name: 'Test agent',
  description: 'Plays scripts.',
  version: '1.0.0',
  capabilities,
  defaultInputModes: ['text/plain'],
  defaultOutputModes: ['text/plain'],
  skills: [],
});

const current = {
  server: server1,
  express: express1,
  card: (url, binding, capabilities) =>
    AgentCard.fromJSON({
      ...card(capabilities),
      supportedInterfaces: [{ url, protocolBinding: binding, protocolVersion: '1.0' }],
    }),
  textOf: (message) => message.parts.map(({ content }) => content?.value).join(''),
  state: (state) => `TASK_STATE_${state.toUpperCase().replace('-', '_')}`,
  part: (text) => ({ text }),
  file: (raw, filename, mediaType) => ({ raw, filename, mediaType }),
  role: 'ROLE_AGENT',
  task: (task, first) =>
    server1.AgentEvent.task(Task.fromJSON({ ...task, history: [Message.toJSON(first)] })),
  resume: (task) => server1.AgentEvent.task(task),
  status: (event) => server1.AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON(event)),
  artifact: (event) => server1.AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON(event)),
  message: (message) => server1.AgentEvent.message(Message.fromJSON(message)),
};

const legacy = {
  server: server03,
  express: express03,
  card: (url, binding, capabilities) => ({
    ...card(capabilities),
    url,
    preferredTransport: binding,
    protocolVersion: '0.3.0',
  }),
  textOf: (message) => message.parts.map(({ text }) => text).join(''),
  state: (state) => state,
  part: (text) => ({ kind: 'text', text }),
  file: (bytes, name, mimeType) => ({ kind: 'file', file: { bytes, name, mimeType } }),
  role: 'agent',
  task: (task, first) => ({ kind: 'task', ...task, history: [first] }),
  status: (event) => ({ kind: 'status-update', final: event.status.state !== 'working', ...event }),
  artifact: (event) => ({ kind: 'artifact-update', ...event }),
  message: (message) => message,
};

function turnOf(sdk, bus, ids) {
  const message = (text) => ({
    kind: 'message',
    ...ids,
    messageId: randomUUID(),
    role: sdk.role,
    parts: [sdk.part(text)],
  });
  // The SDK stores each event before it takes the next.
  const publish = async (event) => (bus.publish(event), nextTurn());
  return {
    say: (text) => publish(sdk.message({ ...message(text), taskId: undefined })),
    chunk: (text, append) =>
      publish(sdk.artifact({ ...ids, artifact: { artifactId: 'out', parts: [sdk.part(text)] }, append })),
    /** One part of the artifact `file`. `flags` may have `append` and `lastChunk`. */
    file: (bytes, { filename, mediaType, ...flags } = {}) =>
      publish(
        sdk.artifact({
          ...ids,
          artifact: { artifactId: 'file', parts: [sdk.file(bytes.toString('base64'), filename, mediaType)] },
          ...flags,
        }),
      ),
    status(state, text?) {
      const status = {
        state: sdk.state(state),
        timestamp: new Date().toISOString(),
        message: text && message(text),
      };
      return publish(sdk.status({ ...ids, status }));
    },
    async stream(artifactId, texts, name?) {
      for (const [index, text] of texts.entries()) {
        const flags = { append: index > 0, lastChunk: index === texts.length - 1 };
        await publish(
          sdk.artifact({ ...ids, artifact: { artifactId, name, parts: [sdk.part(text)] }, ...flags }),
        );
      }
    },
  };
}

/**
 * `intercept(request, response, next)` sees each call before the SDK does, with its body parsed.
 * The message "direct" is answered with a message and no task.
 */
export async function startAgent(
  version = '1.x',
  { push = true, streaming = false, binding = 'JSONRPC', intercept, scripts } = {},
) {
  const sdk = version === '0.3' ? legacy : current;
  const app = express();
  const { url, stop } = await serve(app);
  const messages = [];
  const calls = [];
  const texts = new Map();
  const contexts = new Map();
  const canceled = new Set();
  let release;
  const released = new Promise((resolve) => (release = resolve));

  const executor = {
    async execute({ taskId, contextId, task, userMessage }, bus) {
      const text = sdk.textOf(userMessage);
      const turn = turnOf(sdk, bus, { taskId, contextId });
      messages.push({ ...userMessage, text });
      if (text === 'direct') return turn.say('No task needed.');

      texts.set(taskId, [...(texts.get(taskId) ?? []), text]);
      contexts.set(taskId, contextId);
      const status = { state: sdk.state('submitted'), timestamp: new Date().toISOString() };
      if (!task) bus.publish(sdk.task({ id: taskId, contextId, status }, userMessage));
      else if (sdk.resume) bus.publish(sdk.resume(task));
      await nextTurn();
      const [first, ...answers] = texts.get(taskId);
      const script = { ...SCRIPTS, ...scripts }[first.split(' ')[0]] ?? SCRIPTS.echo;
      await script({ ...turn, taskId, text, answers, released, isCanceled: () => canceled.has(taskId) });
    },
    async cancelTask(taskId, bus) {
      canceled.add(taskId);
      await turnOf(sdk, bus, { taskId, contextId: contexts.get(taskId) }).status('canceled');
    },
  };

  const store = new sdk.server.InMemoryTaskStore();
  const requestHandler = new sdk.server.DefaultRequestHandler(
    sdk.card(`${url}/a2a`, binding, { pushNotifications: push, streaming }),
    store,
    executor,
  );
  const mount = binding === 'JSONRPC' ? sdk.express.jsonRpcHandler : sdk.express.restHandler;
  app.use(express.json({ limit: '20mb' }), (request, response, next) => {
    calls.push({ path: request.path, headers: request.headers, body: structuredClone(request.body) });
    if (intercept) void intercept(request, response, next);
    else next();
  });
  app.use(
    '/.well-known/agent-card.json',
    sdk.express.agentCardHandler({ agentCardProvider: requestHandler }),
  );
  app.use('/a2a', mount({ requestHandler, userBuilder: sdk.express.UserBuilder.noAuthentication }));

  /** A JSON-RPC call, as any other client would make it. */
  const rpc = async (methods, params) => {
    const headers = { 'content-type': 'application/json', 'a2a-version': version === '0.3' ? '0.3' : '1.0' };
    const body = JSON.stringify({
      jsonrpc: '2.0',
      id: 1,
      method: methods[version === '0.3' ? 1 : 0],
      params,
    });
    const { result, error } = await (await fetch(`${url}/a2a`, { method: 'POST', headers, body })).json();
    if (error) throw new Error(error.message);
    return result;
  };

  return {
    url,
    stop,
    release,
    /** What its executor was given. */
    messages,
    /** What came over HTTP. */
    calls,
    getTask: (id) => rpc(['GetTask', 'tasks/get'], { id, historyLength: 1000 }),
    /** Starts a task without the inbox, and resolves to its id. */
    async begin(text, config?) {
      const message = {
        kind: 'message',
        messageId: randomUUID(),
        role: version === '0.3' ? 'user' : 'ROLE_USER',
        parts: [sdk.part(text)],
      };
      const configuration =
        version === '0.3'
          ? { blocking: false, pushNotificationConfig: config }
          : { returnImmediately: true, taskPushNotificationConfig: config };
      const result = await rpc(['SendMessage', 'message/send'], { message, configuration });
      return (result.task ?? result).id;
    },
  };
}

export const isSend = ({ body }) => /^(SendMessage|message\/send)$/.test(body?.method);
export const isGetTask = ({ body }) => /^(GetTask|tasks\/get)$/.test(body?.method);

/** An `intercept` that refuses every call which names our webhook. */
export const refusePushConfig = ({ body }, response, next) =>
  JSON.stringify(body ?? {}).includes('/webhooks/')
    ? response.json({ jsonrpc: '2.0', id: body.id, error: { code: -32_602, message: 'push URL is private' } })
    : next();

/** An `intercept` that lets the agent work on each send for which `isLost` is true, and drops the connection in place of its answer. */
export const loseAnswers =
  (isLost = () => true) =>
  (request, response, next) => {
    if (isSend(request) && isLost(request)) response.json = () => response.destroy();
    next();
  };
