import { readFileSync } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import type { Inbox } from '../library/inbox.js';
import { readJson } from '../protocol/json.js';
import type { Counts } from '../queries/types.js';
import { RequestError } from '../requests/errors.js';
import {
  partsSchema,
  sendOptionsSchema,
  textSchema,
  type Content,
  type SendOptions,
} from '../requests/options.js';
import { TIMINGS } from '../scheduling/timings.js';
import { sleep } from '../support/async.js';
import { InboxError } from '../support/errors.js';
import { fingerprint } from '../support/ids.js';
import { messageOf, UNDECODABLE } from '../support/text.js';
import { validate } from '../support/validate.js';
import { note } from './output.js';

const lineSchema = sendOptionsSchema.extend({ text: textSchema.optional(), parts: partsSchema.optional() });

interface Line {
  content: Content;
  options: SendOptions;
}

function readLine(line: string, where: string): Line {
  if (line.includes(UNDECODABLE))
    throw new InboxError('invalid_input', `${where}: is not UTF-8; save the file as UTF-8`);
  if (!line.startsWith('{')) return { content: line, options: {} };
  const json = readJson(Buffer.from(line), 'invalid_input', where);
  try {
    const { text, parts, ...options } = validate(lineSchema, json);
    const content = text ?? parts;
    if (content === undefined) throw new Error('has neither text nor parts');
    return { content, options };
  } catch (error) {
    throw new InboxError('invalid_input', `${where}: ${messageOf(error)}`);
  }
}

/** One message on each line: its text, or a JSON object with `text` or `parts` and any options. All are checked before any is sent. */
export function readBatch(file: string): Line[] {
  let text: string;
  try {
    text = legacyHookDecode(readFileSync(file));
  } catch (error) {
    throw new InboxError(
      'invalid_input',
      `${file}: cannot be read (${(error as NodeJS.ErrnoException).code})`,
    );
  }
  const lines = text
    .split(/\r\n?|\n/)
    .flatMap((line, index) =>
      line.trim() === '' ? [] : readLine(line.trim(), `${file}, line ${index + 1}`),
    );
  if (lines.length === 0) throw new InboxError('invalid_input', `${file}: has no messages`);
  return lines;
}

/** On a terminal the line is rewritten. Elsewhere each new state gets a line of its own. */
function progressLine(): (text: string, isLast?: boolean) => void {
  let shown: string | undefined;
  return (text, isLast) => {
    if (process.stderr.isTTY) process.stderr.write(`\r\u001b[K${text}${isLast ? '\n' : ''}`);
    else if (text !== shown) note(text);
    shown = text;
  };
}

function describeCounts({ tasks, requests }: Counts, total: number): string {
  const waiting = tasks['input-required'] + tasks['auth-required'];
  const counts = {
    queued: requests.queued,
    running: requests.pending + tasks.open - waiting,
    'waiting for input': waiting,
    failed: requests.failed + tasks.failed + tasks.rejected + tasks.canceled + tasks.lost,
    unknown: requests.unknown,
  };
  const others = Object.entries(counts).flatMap(([name, count]) => (count > 0 ? `${count} ${name}` : []));
  return [`${tasks.completed} of ${total} completed`, ...others].join(', ');
}

/**
 * Queues the messages, and resolves to their label and counts. The ids come from the messages, so the same
 * command run again, as after an interruption, sends none twice.
 */
export async function sendBatch(
  inbox: Inbox,
  agent: string,
  lines: Line[],
  shared: SendOptions,
  wait: false | { timeoutMs?: number },
  labelsOf: (messageId: string) => Promise<SendOptions['labels']>,
): Promise<Counts & { label: string }> {
  const batch = fingerprint([agent, lines, { ...shared, force: undefined }])
    .replace(/\W/g, '')
    .slice(0, 12);
  const label = `batch:${batch}`;
  const show = progressLine();
  for (const [index, { content, options }] of lines.entries()) {
    // A line with an id of its own may have come in an earlier file. Another batch label would make that a conflict.
    const earlier = options.messageId === undefined ? undefined : await labelsOf(options.messageId);
    const labels = { ...shared.labels, ...options.labels, batch: earlier?.batch ?? batch };
    await inbox
      .send(agent, content, {
        ...shared,
        messageId: `${batch}-${index + 1}`,
        ...options,
        labels,
        queue: true,
      })
      .catch((error: unknown) => {
        // Its outcome from an earlier run stands, and is in the counts.
        if (!(error instanceof RequestError)) throw error;
      });
    const isLast = index + 1 === lines.length;
    if (isLast || process.stderr.isTTY)
      show(`Queued ${index + 1} of ${lines.length}, with the label ${label}`, isLast);
  }

  for (
    const deadline = performance.now() + ((wait && wait.timeoutMs) || Infinity);
    ;
    await sleep(TIMINGS.readers.pollMs)
  ) {
    const counts = await inbox.counts({ agent, label });
    const { tasks, requests } = counts;
    const isDone =
      requests.queued + requests.pending + tasks.open - tasks['input-required'] - tasks['auth-required'] ===
      0;
    const isLate = performance.now() > deadline;
    if (wait) show(describeCounts(counts, lines.length), isDone || isLate);
    if (isDone || !wait) return { label, ...counts };
    if (isLate)
      throw new InboxError(
        'wait_timeout',
        `The batch is not done. To look again: a2a-inbox counts --label ${label}`,
      );
  }
}
