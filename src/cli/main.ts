#!/usr/bin/env node
import { CommanderError } from 'commander';
import { RequestError } from '../requests/errors.js';
import { InboxError } from '../support/errors.js';
import { messageOf, printable } from '../support/text.js';
import { note, printJson } from './output.js';
import { createProgram } from './program.js';
import { EXIT } from './session.js';

function exitCodeOf(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT.usage;
  if (!(error instanceof InboxError)) return EXIT.failed;
  if (error.code === 'invalid_input') return EXIT.usage;
  return error.code === 'wait_timeout' ? EXIT.timeout : EXIT.failed;
}

function explain(error: unknown): void {
  // Commander has already printed its own error.
  if (error instanceof CommanderError) return;
  if (!(error instanceof InboxError)) return note((error as Error | undefined)?.stack ?? messageOf(error));
  const request = error instanceof RequestError ? error.request : undefined;
  if (process.argv.includes('--json')) printJson({ code: error.code, detail: error.message, request });
  // Only our own messages about settings have several lines.
  note(error.code === 'invalid_setting' ? error.message : `${printable(error.message)} (${error.code})`);
  if (request?.status === 'unknown')
    note(
      `The agent may have the message. To see what comes of it: a2a-inbox outcome ${request.agent} ${printable(request.messageId)} --wait`,
    );
}

const program = createProgram();

// A reader such as `head` may leave early. The service, though, must outlive its log.
process.stdout.on('error', () => program.args[0] === 'serve' || process.exit(0));

try {
  await program.parseAsync();
} catch (error) {
  explain(error);
  process.exitCode = exitCodeOf(error);
}
// A handlers file may have left timers or sockets of its own. Output is flushed first.
process.stdout.write('', () => process.stderr.write('', () => process.exit()));
