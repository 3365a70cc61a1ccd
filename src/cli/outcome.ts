import { printable } from '../support/text.js';
import type { Outcome } from '../tasks/outcomes.js';
import { note, print, printContent, printJson } from './output.js';
import { EXIT } from './session.js';

const EXIT_CODES: Record<Outcome['state'], number> = {
  completed: 0,
  failed: EXIT.failed,
  canceled: EXIT.failed,
  unknown: EXIT.failed,
  question: EXIT.question,
  open: EXIT.timeout,
};

/** Sets the exit code too. Only the result or the question goes to standard output. */
export function reportOutcome(outcome: Outcome, json: boolean | undefined): void {
  const { state, reason, code, question, openQuestion, agent, messageId, taskId = '' } = outcome;
  process.exitCode = EXIT_CODES[state];
  if (json) printJson(outcome);
  else if (question !== undefined) print(question);
  else printContent(outcome);

  if (reason !== undefined && reason !== outcome.text) note(printable(code ? `${reason} (${code})` : reason));
  const request = `${agent} ${printable(messageId)}`;
  if (state === 'question')
    note(`To answer: a2a-inbox reply ${agent} ${printable(taskId)} "…" --wait --in-reply-to ${openQuestion}`);
  if (state === 'open') note(`It is still open. To wait again: a2a-inbox outcome ${request} --wait`);
  if (state === 'unknown')
    note(`The agent may have the message. To send it again all the same: a2a-inbox queue resend ${request}`);
}
