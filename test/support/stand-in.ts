// An agent that says exactly what a test tells it to: A2A 0.3 over JSON-RPC at /rpc, unless its card is changed.
import { record } from './http.js';

/** Return this from a method to answer with a JSON-RPC error. */
export const rpcError = (code, message) => ({ rpcError: { code, message } });

/** Return this from a method to answer with an HTTP status of its own. */
export const httpAnswer = (status, body = '', headers = {}) => ({ httpAnswer: { status, body, headers } });

/** A task in the form of A2A 0.3. `texts` become the parts of one artifact. */
export function task03(
  id,
  state,
  { texts, question, messageId, timestamp, contextId = 'ctx', ...rest } = {},
) {
  const message = question && {
    kind: 'message',
    messageId,
    role: 'agent',
    parts: [{ kind: 'text', text: question }],
  };
  const artifacts = texts && [{ artifactId: 'out', parts: texts.map((text) => ({ kind: 'text', text })) }];
  return { kind: 'task', id, contextId, status: { state, message, timestamp }, artifacts, ...rest };
}

const METHODS = {
  'message/send': 'send',
  'tasks/get': 'get',
  'tasks/cancel': 'cancel',
  'tasks/resubscribe': 'subscribe',
};

/** For `subscribe`: starts the answer as a stream, and returns the function that sends one result. */
export function openStream({ id }, response) {
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  return (result) => response.write(`data: ${JSON.stringify({ jsonrpc: '2.0', id, result })}\n\n`);
}

export const chunk03 = (taskId, text, append = true) => ({
  kind: 'artifact-update',
  taskId,
  contextId: 'ctx',
  append,
  artifact: { artifactId: 'out', parts: [{ kind: 'text', text }] },
});

/** A stand-in that ends each task at once, with the text "done". */
export const quickStandIn = (options = {}) =>
  standIn({
    send: ({ message }) => task03(message.messageId, 'completed', { texts: ['done'] }),
    get: ({ id }) => task03(id, 'completed', { texts: ['done'] }),
    ...options,
  });

/**
 * `send`, `get` and `cancel` take the call's params and the request, and give its result. Tests may replace them
 * on the returned agent. `card(url)` gives fields for the card, and `before(request)` may answer any request.
 */
export async function standIn({
  push = false,
  streaming = false,
  card,
  cardPath = '/.well-known/agent-card.json',
  rpcPath = '/rpc',
  port,
  ...methods
} = {}) {
  const agent = {
    calls: [],
    callsOf: (name) => agent.calls.filter((call) => call.name === name),
    ...methods,
  };
  async function answer(request, response) {
    const path = request.url.split('?')[0];
    const early = await agent.before?.(request, response);
    if (early) return early;
    if (request.method === 'GET' && path === cardPath) {
      const capabilities = { pushNotifications: push, streaming };
      return httpAnswer(200, {
        name: 'Stand-in',
        description: '',
        version: '1',
        protocolVersion: '0.3.0',
        url: agent.url + rpcPath,
        capabilities,
        skills: [],
        defaultInputModes: [],
        defaultOutputModes: [],
        ...card?.(agent.url),
      });
    }
    if (request.method !== 'POST' || path !== rpcPath) return httpAnswer(404);
    const { id, method, params } = JSON.parse(request.body);
    const name = METHODS[method] ?? method;
    agent.calls.push({ name, params, headers: request.headers, url: request.url });
    const result = agent[name]
      ? await agent[name](params, { ...request, id }, response)
      : rpcError(-32_601, 'Method not found');
    if (result?.httpAnswer) return result;
    return httpAnswer(200, {
      jsonrpc: '2.0',
      id,
      ...(result?.rpcError ? { error: result.rpcError } : { result }),
    });
  }
  const server = await record(async (request, response) => {
    const { status, body, headers } = (await answer(request, response)).httpAnswer;
    if (response.headersSent) return;
    response.writeHead(status, { 'content-type': 'application/json', ...headers });
    response.write(typeof body === 'string' ? body : JSON.stringify(body));
  }, port);
  return Object.assign(agent, server);
}
