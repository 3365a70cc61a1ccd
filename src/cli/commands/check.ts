import { examine } from '../../library/check.js';
import type { CheckOptions, CheckResult, Finding } from '../../library/diagnosis.js';
import { InboxError } from '../../support/errors.js';
import { randomId } from '../../support/ids.js';
import { printable } from '../../support/text.js';
import { pair, wholeNumber, type Command } from '../command.js';
import { print } from '../output.js';
import { EXIT, type Session } from '../session.js';

interface CheckFlags extends CheckOptions {
  header?: Record<string, string>;
}

/** An agent given by its URL is added for the check, and removed with its tasks afterwards. */
async function* examineTarget(
  { inbox, runtime }: Session,
  target: string,
  { header, ...options }: CheckFlags,
): AsyncGenerator<Finding> {
  if (!target.includes('://')) {
    if (header)
      throw new InboxError(
        'invalid_input',
        `--header is for a URL; give "${target}" its headers with "agents set"`,
      );
    return yield* examine(inbox, runtime, target, options);
  }
  const name = randomId('check', 4);
  await inbox.agents.set(name, { url: target, headers: header });
  try {
    yield* examine(inbox, runtime, name, options);
  } finally {
    for (const task of (await inbox.tasks.list({ agent: name, content: false })).items)
      await inbox.tasks.delete(task);
    await inbox.agents.delete(name);
  }
}

function printVerdict({ ok, findings }: CheckResult): void {
  const hasWarnings = findings.some(({ warning }) => warning);
  if (ok) print(hasWarnings ? 'Tasks end right, but see the warnings.' : 'Everything works.');
}

export function addCheck(program: Command): void {
  program
    .command('check')
    .description('play one conversation with a staging agent, and say what worked')
    .jsonFlag()
    .argument('<agent>', "an agent's name, or a URL")
    .argument('[message]', 'what to send')
    .option('--header <name:value>', 'a header for an agent given by URL; may be repeated', pair)
    .option('--reply <text>', 'the answer to any question (default: Yes)')
    .option('--timeout-ms <ms>', 'how long the task may take (default: 60000)', wholeNumber)
    .run(async (session, target: string, message: string | undefined, flags: CheckFlags) => {
      const findings: Finding[] = [];
      for await (const finding of examineTarget(session, target, { ...flags, message })) {
        findings.push(finding);
        if (session.json) continue;
        print(`${finding.warning ? '!' : finding.ok ? '✓' : '✗'} ${printable(finding.text)}`);
        if (finding.advice) print(`  ${finding.advice}`);
      }
      const ok = findings.every((finding) => finding.ok);
      if (!ok) process.exitCode = EXIT.failed;
      return { ok, findings };
    }, printVerdict);
}
