// A running server of the matrix, and its own view of a task. None of this uses the inbox's client or parsers.
import { launch } from '../../support/processes.js';
import { until } from '../../support/until.js';
import { SERVER_ENV } from '../programs.js';
import type { Server } from '../servers.js';
import { reservePort } from './ports.js';

async function getTask({ protocol, isRest }: Server, endpoint, id) {
  const headers = { 'a2a-version': protocol, accept: 'application/json', 'content-type': 'application/json' };
  const method = protocol === '0.3' ? 'tasks/get' : 'GetTask';
  const response = await (isRest
    ? fetch(`${endpoint}${protocol === '0.3' ? '/v1' : ''}/tasks/${id}`, { headers })
    : fetch(endpoint, {
        method: 'POST',
        headers,
        body: JSON.stringify({ jsonrpc: '2.0', id: 1, method, params: { id } }),
      }));
  const body = await response.json();
  const task = isRest ? body : body.result;
  if (!task?.status) throw new Error(`The agent gave no task: ${JSON.stringify(body)}`);
  return task;
}

function summarize({ status, artifacts = [], history = [] }) {
  // Google ADK leaves its drafts in earlier artifacts, and Agent Framework can answer in a message alone.
  const last = artifacts.at(-1) ?? history.findLast(({ role }) => /agent/i.test(role));
  const ids = history.map(({ messageId }) => messageId);
  return {
    state: status.state.replace('TASK_STATE_', '').replace('CANCELLED', 'canceled').toLowerCase(),
    text: (last?.parts ?? last?.content ?? [])
      .filter(({ metadata }) => !metadata?.adk_thought)
      .map(({ text }) => text)
      .join(''),
    artifacts: artifacts.length,
    doubledMessages: ids.length - new Set(ids).size,
  };
}

export async function startAgent(server: Server) {
  const port = await reservePort();
  const [command, ...args] = server.program.command(port);
  const program = launch(command, args, { env: { ...SERVER_ENV, PORT: String(port) } });
  let hasExited = false;
  void program.exited.then(() => (hasExited = true));

  const origin = `http://127.0.0.1:${port}`;
  const card = await until(async () => {
    if (hasExited) return true;
    const response = await fetch(origin + (server.cardPath ?? '/.well-known/agent-card.json'));
    return response.ok && response.json();
  });
  if (hasExited) throw new Error(`The server ended at its start:\n${program.stdout}${program.stderr}`);
  const endpoint = card.supportedInterfaces?.[0].url ?? card.url;

  return {
    ...server,
    endpoint,
    /** What a user gives the inbox. */
    url: origin + (server.cardPath ?? ''),
    answerFor: (city) => `Flight 224 to ${city}${server.limits.addsLineBreak ? '\n' : ''}`,
    ownRecord: async ({ taskId }) => summarize(await getTask(server, endpoint, taskId)),
  };
}
