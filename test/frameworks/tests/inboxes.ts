// Inboxes with default settings, whose pushes work, are refused or hang.
import { record } from '../../support/http.js';
import { startInbox } from '../../support/inbox.js';
import { until } from '../../support/until.js';
import { reservePort } from './ports.js';
import { slowFlight } from './prompts.js';

/** The events that tell an application how a turn ended. */
const OUTCOME =
  /^task\.(input-required|auth-required|completed|failed|canceled|rejected|overdue|lost|blocked)$/;

async function open(env = {}) {
  // Dozens of scenes share one server and a busy machine, so a send can take longer than the default allows.
  const { inbox, options } = await startInbox({ env: { INBOX_AGENT_TIMEOUT_MS: '60000', ...env } });
  const heard = [];
  await inbox.subscribe('scenes', { 'task.*': (event) => void heard.push(event) });
  const outcomesOf = ({ agent, taskId }) =>
    heard.filter((event) => event.agent === agent && event.taskId === taskId && OUTCOME.test(event.type));
  let agents = 0;

  return {
    inbox,
    options,
    outcomesOf,
    /** Resolves to a task's first outcome, or a later one, once a handler has it. */
    outcome: (task, index = 0) => until(() => outcomesOf(task)[index]),
    /** Adds an agent under a new name, so that what the inbox learns in one test changes no other. */
    async add({ url }) {
      const name = `travel-${(agents += 1)}`;
      await inbox.agents.set(name, { url });
      return name;
    },
  };
}

export const withWorkingPushes = () => open();

export const withRefusedPushes = async () => open({ PUBLIC_URL: `http://127.0.0.1:${await reservePort()}` });

export async function withHangingPushes() {
  const { url, requests } = await record(() => new Promise(() => {}));
  const hangingPushesOf = ({ taskId }) => requests.filter(({ body }) => body.includes(taskId));
  return { ...(await open({ PUBLIC_URL: url })), hangingPushesOf };
}

/** Plays a task that lasts until its send is answered, so that a webhook which is registered late is in time. */
export async function playFirstTask({ inbox, outcome, agent, name }) {
  const { prompt, finish } = slowFlight();
  if (agent.limits.blocks) finish();
  const sent = await inbox.send(name, prompt);
  finish();
  return outcome(sent);
}

export async function pushesOf(inbox, { agent, taskId }) {
  const { items } = await inbox.notifications.list({ agent, taskId, limit: 1000 });
  return items.filter(({ source, verdict }) => source === 'push' && verdict !== 'rejected');
}
