import type { Command } from 'commander';
import { requireAgent } from '../../agents/registry.js';
import { publicUrlOf } from '../../agents/webhooks.js';
import { AgentClient } from '../../client/client.js';
import { addressOf } from '../../config/agent.js';
import type { Inbox } from '../../library/inbox.js';
import { isTerminal } from '../../protocol/model.js';
import { textOf } from '../../protocol/text.js';
import { questionOf } from '../../queries/result.js';
import { whyNoWebhook } from '../../requests/following.js';
import type { Runtime } from '../../runtime.js';
import { pollFor } from '../../support/async.js';
import { InboxError } from '../../support/errors.js';
import { randomId } from '../../support/ids.js';
import { printable, truncate } from '../../support/text.js';
import type { NotificationRecord, TaskRecord, TaskRef } from '../../tasks/records.js';
import { ADVICE_BY_CODE, diagnose, endWasPushed, type Finding } from '../diagnosis.js';
import { print, printJson } from '../output.js';
import { EXIT, isPlayed, pair, wholeNumber, withInbox, withJsonFlag } from '../session.js';

interface CheckFlags {
  json?: boolean;
  header?: Record<string, string>;
  reply: string;
  timeoutMs: number;
}

const MAX_QUESTIONS = 5;
/** Much sooner than the inbox would poll, so that an end that is never pushed shows quickly. */
const ASK_AFTER_MS = 2000;
/** How long the last push may trail the agent's own answer. */
const PUSH_GRACE_MS = 3000;

const quote = (text: string): string => `"${truncate(text, 120)}"`;

/** Waits for the turn's end, asking the agent now and then. Resolves to the task as it is when time runs out. */
async function endOfTurn(inbox: Inbox, request: TaskRef, deadline: number): Promise<TaskRecord> {
  for (;;) {
    try {
      return await inbox.waitFor(request, { timeoutMs: ASK_AFTER_MS });
    } catch (error) {
      if ((error as InboxError).code !== 'wait_timeout') throw error;
      const task = await inbox.sync(request);
      if (Date.now() > deadline) return task;
    }
  }
}

async function* converse(
  inbox: Inbox,
  runtime: Runtime,
  name: string,
  text: string,
  flags: CheckFlags,
): AsyncGenerator<Finding> {
  const agent = await requireAgent(runtime.store, name);
  const { card } = await AgentClient.open(runtime, agent);
  const bindings = new Set(card?.routes.map(({ binding, version }) => `${binding} ${version}`));
  if (card)
    yield { ok: true, text: `Found the card of ${quote(card.name ?? '')} (${[...bindings].join(', ')}).` };

  const sent = await inbox.send(name, text, { labels: { check: 'true' } });
  const { route } = await AgentClient.open(runtime, agent);
  if (agent.endpoint) yield { ok: true, text: `Called the endpoint (${route.binding} ${route.version}).` };
  if (route.repair) yield { ok: true, text: `Repaired: ${route.repair}` };
  if (sent.message) {
    const advice = 'No task means no push. Try a message that takes real work.';
    return yield {
      ok: false,
      text: `The agent answered directly, with no task: ${quote(textOf(sent.message))}`,
      advice,
    };
  }
  yield { ok: true, text: `The agent accepted the message and began task ${sent.taskId}.` };

  const deadline = Date.now() + flags.timeoutMs;
  let task = await endOfTurn(inbox, sent, deadline);
  for (let asked = 0; task.openQuestion !== undefined && asked < MAX_QUESTIONS; asked += 1) {
    // The application's own handlers see the question too, and may be quicker.
    const reply = await inbox
      .reply(task, flags.reply)
      .catch((error: InboxError) =>
        /^(question_|task_ended)/.test(error.code) ? undefined : Promise.reject(error),
      );
    const outcome = reply ? `took the reply ${quote(flags.reply)}` : 'your application answered';
    yield { ok: true, text: `It asked ${quote(questionOf(task))} and ${outcome}.` };
    task = await endOfTurn(inbox, reply ?? { agent: name, taskId: task.taskId }, deadline);
  }

  const logged = async (filter: object): Promise<NotificationRecord[]> =>
    (await inbox.notifications.list({ agent: name, limit: 1000, ...filter })).items;
  const pushes = async (): Promise<NotificationRecord[]> =>
    (await logged({ taskId: task.taskId })).filter(({ verdict }) => verdict !== 'rejected');
  if (isTerminal(task.state) && task.push?.mode !== 'polling')
    await pollFor(async () => endWasPushed(await pushes()) || undefined, PUSH_GRACE_MS);
  const rejections = (await logged({ verdict: 'rejected' })).filter(({ at }) => at >= sent.createdAt);
  yield* diagnose({
    task,
    pushes: await pushes(),
    rejections,
    publicUrl: await publicUrlOf(runtime),
    agentUrl: addressOf(agent) as string,
    wasOfferedWebhook: whyNoWebhook(agent, await AgentClient.open(runtime, agent)) === undefined,
  });
}

/** An agent given by its URL is added for the check, and removed with its tasks afterwards. */
async function* withAgent(
  inbox: Inbox,
  target: string,
  flags: CheckFlags,
  play: (name: string) => AsyncGenerator<Finding>,
): AsyncGenerator<Finding> {
  if (!target.includes('://')) {
    if (flags.header)
      throw new InboxError(
        'invalid_input',
        `--header is for a URL; give "${target}" its headers with "agents set"`,
      );
    return yield* play(target);
  }
  const name = randomId('check', 4);
  await inbox.agents.set(name, { url: target, headers: flags.header });
  try {
    yield* play(name);
  } finally {
    for (const task of (await inbox.tasks.list({ agent: name, content: false })).items)
      await inbox.tasks.delete(task);
    await inbox.agents.delete(name);
  }
}

async function* examine(
  inbox: Inbox,
  runtime: Runtime,
  target: string,
  text: string,
  flags: CheckFlags,
): AsyncGenerator<Finding> {
  for (const role of ['ingest', 'worker']) {
    if (await isPlayed(runtime, role)) continue;
    return yield {
      ok: false,
      text: `The inbox is not running: no process has the ${role} role.`,
      advice: 'Start it with "a2a-inbox serve".',
    };
  }
  yield { ok: true, text: `The inbox is running, and takes pushes at ${await publicUrlOf(runtime)}` };
  try {
    yield* withAgent(inbox, target, flags, (name) => converse(inbox, runtime, name, text, flags));
  } catch (error) {
    if (!(error instanceof InboxError)) throw error;
    yield { ok: false, text: error.message, advice: ADVICE_BY_CODE[error.code] };
  }
}

export function addCheck(program: Command): void {
  withJsonFlag(
    program.command('check').description('play one conversation with a staging agent, and say what worked'),
  )
    .argument('<agent>', "an agent's name, or a URL")
    .argument('[message]', 'what to send', 'Hello! This is a connection test.')
    .option('--header <name:value>', 'a header for an agent given by URL; may be repeated', pair)
    .option('--reply <text>', 'the answer to any question', 'Yes')
    .option('--timeout-ms <ms>', 'how long the task may take', wholeNumber, 60_000)
    .action((target: string, text: string, flags: CheckFlags) =>
      withInbox(async (inbox, runtime) => {
        const findings: Finding[] = [];
        for await (const finding of examine(inbox, runtime, target, text, flags)) {
          findings.push(finding);
          if (flags.json) continue;
          print(`${finding.ok ? '✓' : '✗'} ${printable(finding.text)}`);
          if (finding.advice) print(`  ${finding.advice}`);
        }
        const ok = findings.every((finding) => finding.ok);
        if (flags.json) printJson({ ok, findings });
        else if (ok) print('Everything works.');
        if (!ok) process.exitCode = EXIT.failed;
      }),
    );
}
