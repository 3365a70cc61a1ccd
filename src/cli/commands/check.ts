import type { Command } from 'commander';
import { examine } from '../../library/check.js';
import type { Finding } from '../../library/diagnosis.js';
import type { Inbox } from '../../library/inbox.js';
import { InboxError } from '../../support/errors.js';
import { randomId } from '../../support/ids.js';
import { printable } from '../../support/text.js';
import { print, printJson } from '../output.js';
import { EXIT, pair, wholeNumber, withInbox, withJsonFlag } from '../session.js';

interface CheckFlags {
  json?: boolean;
  header?: Record<string, string>;
  reply?: string;
  timeoutMs?: number;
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

export function addCheck(program: Command): void {
  withJsonFlag(
    program.command('check').description('play one conversation with a staging agent, and say what worked'),
  )
    .argument('<agent>', "an agent's name, or a URL")
    .argument('[message]', 'what to send')
    .option('--header <name:value>', 'a header for an agent given by URL; may be repeated', pair)
    .option('--reply <text>', 'the answer to any question (default: Yes)')
    .option('--timeout-ms <ms>', 'how long the task may take (default: 60000)', wholeNumber)
    .action((target: string, message: string | undefined, flags: CheckFlags) =>
      withInbox(async (inbox, runtime) => {
        const findings: Finding[] = [];
        const options = { message, reply: flags.reply, timeoutMs: flags.timeoutMs };
        for await (const finding of withAgent(inbox, target, flags, (name) =>
          examine(inbox, runtime, name, options),
        )) {
          findings.push(finding);
          if (flags.json) continue;
          print(`${finding.warning ? '!' : finding.ok ? '✓' : '✗'} ${printable(finding.text)}`);
          if (finding.advice) print(`  ${finding.advice}`);
        }
        const ok = findings.every((finding) => finding.ok);
        if (flags.json) printJson({ ok, findings });
        else if (ok)
          print(
            findings.some(({ warning }) => warning)
              ? 'Tasks end right, but see the warnings.'
              : 'Everything works.',
          );
        if (!ok) process.exitCode = EXIT.failed;
      }),
    );
}
