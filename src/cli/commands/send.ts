import type { Inbox } from '../../library/inbox.js';
import { requestOfError } from '../../requests/errors.js';
import type { SendOptions } from '../../requests/options.js';
import { InboxError } from '../../support/errors.js';
import { printable } from '../../support/text.js';
import type { RequestRecord } from '../../tasks/records.js';
import { awaitBatch } from '../batch/progress.js';
import { queueBatch } from '../batch/queue.js';
import { readBatch } from '../batch/read.js';
import { pair, parseData, wholeNumber, type Command } from '../command.js';
import { follow } from '../follow.js';
import { reportOutcome } from '../outcome.js';
import { describeEvent, describeParts, note, print, printJson, printRows } from '../output.js';
import { EXIT, requireWorker, withInbox } from '../session.js';

interface SendFlags extends SendOptions {
  json?: boolean;
  wait?: boolean;
  timeoutMs?: number;
  label?: Record<string, string>;
  header?: Record<string, string>;
  file?: string;
}

interface ReplyFlags extends SendFlags {
  approve?: boolean;
  reject?: boolean;
}

export function printRequest(request: RequestRecord, json: boolean | undefined): void {
  const { taskId, contextId, messageId, message } = request;
  if (json) printJson(request);
  else if (request.status === 'queued') print(`Queued as ${printable(messageId)}`);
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
  const { json, wait, timeoutMs, label: labels, header: headers, ...options } = flags;
  return withInbox(async ({ inbox, runtime }) => {
    if (wait) await requireWorker(runtime);
    const sending = send(inbox, { ...options, labels, headers });
    if (!wait) return printRequest(await sending, json);

    const request = await sending.catch(requestOfError);
    const { status, taskId, message, error } = request;
    if (status !== 'failed' && !message)
      note(taskId === undefined ? 'Waiting for the agent to take the message' : `Task ${printable(taskId)}`);
    // After a timeout the call is still open. After any other fault, only a push or a search can tell, and may never.
    const isAdrift = status === 'unknown' && error?.code !== 'agent_timeout';
    const { agentTimeoutMs } = runtime.settings;
    const first =
      isAdrift &&
      (await inbox.outcome(request, { timeoutMs: Math.min(timeoutMs ?? Infinity, agentTimeoutMs) }));
    if (first && (first.state !== 'open' || (timeoutMs ?? Infinity) <= agentTimeoutMs))
      return reportOutcome(first, json);
    reportOutcome(await follow(inbox, request, (event) => note(describeEvent(event)), timeoutMs), json);
  });
}

function sendFile(agent: string, file: string, flags: SendFlags): Promise<void> {
  const { json, wait, timeoutMs, label: labels, header: headers, file: _file, ...options } = flags;
  if (options.messageId !== undefined)
    throw new InboxError(
      'invalid_input',
      '--message-id is for one message; give each line of the file its own',
    );
  const lines = readBatch(file);
  return withInbox(async (session) => {
    if (wait) await requireWorker(session.runtime);
    const batch = await queueBatch(session, agent, lines, { ...options, labels, headers });
    const tally = wait ? await awaitBatch(session, batch, timeoutMs) : undefined;
    const { label } = batch;
    if (json) printJson({ label, ...(await session.inbox.counts({ agent, label })) });
    else print(label);
    if (tally && tally.failed + tally.unknown > 0) process.exitCode = EXIT.failed;
    else if (tally && tally['waiting for input'] > 0) process.exitCode = EXIT.question;
  });
}

function withSendFlags(command: Command): Command {
  return command
    .jsonFlag()
    .option('--wait', 'show progress, and then the outcome; exits 0 completed, 1 not, 3 question, 4 timeout')
    .option('--timeout-ms <ms>', 'wait no longer than this', wholeNumber)
    .option('--message-id <id>', 'sending the same id again sends nothing')
    .option('--force', 'send although an earlier outcome is unknown; the agent may get it twice')
    .option('--header <name:value>', "a header for this task's calls; may be repeated", pair)
    .option('--label <key:value>', 'a label for the task; may be repeated', pair)
    .option('--data <json>', 'your own data for the task', parseData);
}

export function addSend(program: Command): void {
  withSendFlags(program.command('send <agent> [text]').description('start a task'))
    .option('--context-id <id>', 'continue this context')
    .option('--queue', "store the message; workers send it within the agent's limits")
    .option('--file <path>', 'queue the new messages in this file of text, JSON, JSON Lines or CSV')
    .action((agent: string, text: string | undefined, flags: SendFlags) => {
      if (flags.file !== undefined && text === undefined) return sendFile(agent, flags.file, flags);
      if (flags.file !== undefined || text === undefined)
        throw new InboxError('invalid_input', 'Give either the text of a message or --file');
      return sendAndReport(flags, (inbox, options) => inbox.send(agent, text, options));
    });

  withSendFlags(program.command('reply <agent> <taskId> [text]').description("answer a task's question"))
    .option('--approve', 'say yes, in the form that the agent takes')
    .option('--reject', 'say no, in the form that the agent takes')
    .option('--in-reply-to <id>', "the question's event id; needed if the task has asked more than once")
    .action((agent: string, taskId: string, text: string | undefined, given: ReplyFlags) => {
      const { approve, reject, ...flags } = given;
      if ([text, approve, reject].filter((each) => each !== undefined).length !== 1)
        throw new InboxError('invalid_input', 'Give one of the text of a reply, --approve and --reject');
      const content = text ?? { approve: approve === true };
      return sendAndReport(flags, (inbox, options) => inbox.reply({ agent, taskId }, content, options));
    });

  withSendFlags(
    program.command('refine <agent> <taskId> <text>').description('start a task that builds on another'),
  ).action((agent: string, taskId: string, text: string, flags: SendFlags) =>
    sendAndReport(flags, (inbox, options) => inbox.refine({ agent, taskId }, text, options)),
  );

  program
    .command('outcome <agent> <messageId>')
    .description('say what has come of a message; exits 0 completed, 1 not, 3 question, 4 still open')
    .jsonFlag()
    .option('--wait', 'wait while it is open or unknown')
    .option('--timeout-ms <ms>', 'wait no longer than this', wholeNumber)
    .run(async ({ inbox, runtime, json }, agent: string, messageId: string, flags: SendFlags) => {
      if (flags.wait) await requireWorker(runtime);
      const { timeoutMs = flags.wait ? undefined : 0 } = flags;
      reportOutcome(await inbox.outcome({ agent, messageId }, { timeoutMs }), json);
    });
}
