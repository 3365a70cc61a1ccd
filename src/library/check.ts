import { z } from 'zod';
import { forgetUnpushedTasks } from '../agents/push-habits.js';
import { requireAgent } from '../agents/registry.js';
import { readTaskRef } from '../agents/task-refs.js';
import { publicUrlOf } from '../agents/webhooks.js';
import { AgentClient } from '../client/client.js';
import { addressOf } from '../config/agent.js';
import { isTerminal } from '../protocol/model.js';
import { textOf } from '../protocol/text.js';
import { questionOf } from '../tasks/result.js';
import { fetchSoon } from '../recovery/sweeps.js';
import { whyNoWebhook } from '../requests/following.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { pollFor } from '../support/async.js';
import { InboxError } from '../support/errors.js';
import { truncate } from '../support/text.js';
import { validate } from '../support/validate.js';
import type { NotificationRecord, TaskRecord, TaskRef } from '../tasks/records.js';
import {
  ADVICE_BY_CODE,
  diagnose,
  endWasPushed,
  failed,
  worked,
  type CheckOptions,
  type CheckResult,
  type Finding,
} from './diagnosis.js';
import type { Inbox } from './inbox.js';

export const checkOptionsSchema = z.strictObject({
  message: z.string().min(1).default('Hello! This is a connection test.'),
  reply: z.string().min(1).default('Yes'),
  timeoutMs: z.int().min(0).default(60_000),
});

const MAX_QUESTIONS = 5;

const quote = (text: string): string => `"${truncate(text, 120)}"`;

/** Waits for the turn's end, asking the agent now and then. Resolves to the task as it is when time runs out. */
async function endOfTurn(
  inbox: Inbox,
  runtime: Runtime,
  request: TaskRef,
  deadline: number,
): Promise<TaskRecord> {
  for (;;) {
    try {
      return await inbox.waitFor(request, { timeoutMs: TIMINGS.check.askAfterMs });
    } catch (error) {
      if ((error as InboxError).code !== 'wait_timeout') throw error;
      if (Date.now() > deadline) return inbox.sync(request);
      await fetchSoon(runtime, readTaskRef(request).subject);
    }
  }
}

async function* converse(
  inbox: Inbox,
  runtime: Runtime,
  name: string,
  flags: Required<CheckOptions>,
): AsyncGenerator<Finding> {
  const agent = await requireAgent(runtime.store, name);
  const { card } = await AgentClient.open(runtime, agent);
  const bindings = new Set(card?.routes.map(({ binding, version }) => `${binding} ${version}`));
  if (card) yield worked(`Found the card of ${quote(card.name ?? '')} (${[...bindings].join(', ')}).`);

  // The check must try a webhook, even if the agent's last tasks had no use for theirs.
  await forgetUnpushedTasks(runtime, name);
  const sent = await inbox.send(name, flags.message, { labels: { check: 'true' } });
  const { route } = await AgentClient.open(runtime, agent);
  if (agent.endpoint) yield worked(`Called the endpoint (${route.binding} ${route.version}).`);
  if (route.repair) yield worked(`Repaired: ${route.repair}`);
  if (sent.message) {
    const advice = 'No task means no push. Try a message that takes real work.';
    return yield failed(`The agent answered directly, with no task: ${quote(textOf(sent.message))}`, advice);
  }
  yield worked(`The agent accepted the message and began task ${sent.taskId}.`);

  const deadline = Date.now() + flags.timeoutMs;
  let task = await endOfTurn(inbox, runtime, sent, deadline);
  for (let asked = 0; task.openQuestion !== undefined && asked < MAX_QUESTIONS; asked += 1) {
    // The application's own handlers see the question too, and may be quicker.
    const reply = await inbox
      .reply(task, flags.reply)
      .catch((error: InboxError) =>
        /^(question_|task_ended)/.test(error.code) ? undefined : Promise.reject(error),
      );
    const outcome = reply ? `took the reply ${quote(flags.reply)}` : 'your application answered';
    yield worked(`It asked ${quote(questionOf(task))} and ${outcome}.`);
    task = await endOfTurn(inbox, runtime, reply ?? { agent: name, taskId: task.taskId }, deadline);
  }

  const logged = async (filter: object): Promise<NotificationRecord[]> =>
    (await inbox.notifications.list({ agent: name, limit: 1000, ...filter })).items;
  const pushes = async (): Promise<NotificationRecord[]> =>
    (await logged({ taskId: task.taskId })).filter(({ verdict }) => verdict !== 'rejected');
  if (isTerminal(task.state) && task.push?.mode !== 'polling')
    await pollFor(async () => endWasPushed(await pushes()) || undefined, TIMINGS.check.pushGraceMs);
  const rejections = (await logged({ verdict: 'rejected' })).filter(({ at }) => at >= sent.createdAt);
  const head = await runtime.store.subjects.head(readTaskRef(task).subject);
  yield* diagnose({
    task,
    pushes: await pushes(),
    rejections,
    publicUrl: await publicUrlOf(runtime),
    agentUrl: addressOf(agent) as string,
    wasOfferedWebhook: whyNoWebhook(agent, await AgentClient.open(runtime, agent)) === undefined,
    isWebhookUnproven: head?.task?.unproven === true,
    needsPushes: agent.updates === 'push',
  });
}

/** Plays one conversation with an agent, and gives each finding as soon as it is made. */
export async function* examine(
  inbox: Inbox,
  runtime: Runtime,
  name: string,
  given: CheckOptions,
): AsyncGenerator<Finding> {
  const options = validate(checkOptionsSchema, given);
  for (const role of ['ingest', 'worker']) {
    if (await runtime.store.processes.isPlayed(role)) continue;
    return yield failed(
      `The inbox is not running: no process has the ${role} role.`,
      'Start it with "a2a-inbox serve".',
    );
  }
  yield worked(`The inbox is running, and takes pushes at ${await publicUrlOf(runtime)}`);
  try {
    yield* converse(inbox, runtime, name, options);
  } catch (error) {
    if (!(error instanceof InboxError)) throw error;
    yield failed(error.message, ADVICE_BY_CODE[error.code]);
  }
}

export async function checkAgent(
  inbox: Inbox,
  runtime: Runtime,
  name: string,
  options: CheckOptions = {},
): Promise<CheckResult> {
  await requireAgent(runtime.store, name);
  const findings: Finding[] = [];
  for await (const finding of examine(inbox, runtime, name, options)) findings.push(finding);
  return { ok: findings.every(({ ok }) => ok), findings };
}
