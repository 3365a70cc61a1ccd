import { InvalidArgumentError, type Command } from 'commander';
import type { Inbox } from '../../library/inbox.js';
import { isWaiting } from '../../protocol/model.js';
import { printable } from '../../support/text.js';
import type { RequestRecord } from '../../tasks/records.js';
import { follow } from '../follow.js';
import { describeEvent, describeParts, note, print, printJson, printResult, printRows } from '../output.js';
import { EXIT, pair, requireWorker, wholeNumber, withInbox, withJsonFlag } from '../session.js';

interface SendFlags {
  json?: boolean;
  wait?: boolean;
  timeoutMs?: number;
  messageId?: string;
  contextId?: string;
  label?: Record<string, string>;
  data?: unknown;
}

function parseData(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new InvalidArgumentError('It must be JSON.');
  }
}

function printRequest(request: RequestRecord, json: boolean | undefined): void {
  const { taskId, contextId, messageId, message } = request;
  if (json) printJson(request);
  else if (message) print(describeParts(message.parts));
  else
    printRows([
      ['task', taskId],
      ['context', contextId],
      ['message', messageId],
    ]);
}

function sendAndReport(
  flags: SendFlags,
  send: (inbox: Inbox, options: object) => Promise<RequestRecord>,
): Promise<void> {
  const { json, wait, timeoutMs, label: labels, ...options } = flags;
  return withInbox(async (inbox, runtime) => {
    if (wait) await requireWorker(runtime);
    const request = await send(inbox, { ...options, labels });
    if (!wait || request.message) return printRequest(request, json);

    const taskId = printable(request.taskId ?? '');
    note(`Task ${taskId}`);
    const task = await follow(inbox, request, (event) => note(describeEvent(event)), timeoutMs);
    if (json) printJson(task);
    else printResult(task);
    if (task.openQuestion)
      note(
        `To answer: a2a-inbox reply ${task.agent} ${taskId} "…" --wait --in-reply-to ${task.openQuestion}`,
      );
    if (task.state !== 'completed') process.exitCode = isWaiting(task.state) ? EXIT.question : EXIT.failed;
  });
}

function withSendFlags(command: Command): Command {
  return withJsonFlag(command)
    .option(
      '--wait',
      'show progress until the task ends or asks; exits 0 completed, 1 not, 3 question, 4 timeout',
    )
    .option('--timeout-ms <ms>', 'wait no longer than this', wholeNumber)
    .option('--message-id <id>', 'sending the same id again sends nothing')
    .option('--label <key:value>', 'a label for the task; may be repeated', pair)
    .option('--data <json>', 'your own data for the task', parseData);
}

export function addSend(program: Command): void {
  withSendFlags(program.command('send <agent> <text>').description('start a task'))
    .option('--context-id <id>', 'continue this context')
    .action((agent: string, text: string, flags: SendFlags) =>
      sendAndReport(flags, (inbox, options) => inbox.send(agent, text, options)),
    );

  const followUps = { reply: "answer a task's question", refine: 'start a task that builds on another' };
  for (const [verb, description] of Object.entries(followUps) as [keyof typeof followUps, string][]) {
    const command = withSendFlags(
      program.command(`${verb} <agent> <taskId> <text>`).description(description),
    );
    if (verb === 'reply')
      command.option(
        '--in-reply-to <id>',
        "the question's event id; without it, the latest question is answered",
      );
    command.action((agent: string, taskId: string, text: string, flags: SendFlags) =>
      sendAndReport(flags, (inbox, options) => inbox[verb]({ agent, taskId }, text, options)),
    );
  }
}
