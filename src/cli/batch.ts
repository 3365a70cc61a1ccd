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
import type { Session } from './session.js';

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
    const { code } = error as NodeJS.ErrnoException;
    throw new InboxError('invalid_input', `${file}: cannot be read (${code})`);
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

type Standing = 'queued' | 'running' | 'waiting for input' | 'failed' | 'unknown';

/** The messages that have not completed, by where they stand. */
export function tally({ tasks, requests }: Counts): Record<Standing, number> {
  const waiting = tasks['input-required'] + tasks['auth-required'];
  return {
    queued: requests.queued,
    running: requests.pending + tasks.open - waiting,
    'waiting for input': waiting,
    failed: requests.failed + tasks.failed + tasks.rejected + tasks.canceled + tasks.lost,
    unknown: requests.unknown,
  };
}

function describeCounts(counts: Counts, total: number): string {
  const others = Object.entries(tally(counts)).flatMap(([name, count]) =>
    count > 0 ? `${count} ${name}` : [],
  );
  return [`${counts.tasks.completed} of ${total} completed`, ...others].join(', ');
}

/**
 * Queues the messages, and resolves to their label. The ids come from the messages, so the same
 * command run again, as after an interruption, sends none twice.
 */
export async function queueBatch(
  { inbox, runtime }: Session,
  agent: string,
  lines: Line[],
  shared: SendOptions,
): Promise<string> {
  const batch = fingerprint([agent, lines, { ...shared, force: undefined }])
    .replace(/\W/g, '')
    .slice(0, 12);
  const label = `batch:${batch}`;
  const show = progressLine();
  for (const [index, { content, options }] of lines.entries()) {
    const { messageId } = options;
    // A line with an id of its own may have come in an earlier file. Another batch label would make that a conflict.
    const earlier = messageId === undefined ? undefined : await runtime.store.requests.find(agent, messageId);
    const labels = { ...shared.labels, ...options.labels, batch: earlier?.terms.labels?.batch ?? batch };
    const queued = { ...shared, messageId: `${batch}-${index + 1}`, ...options, labels, queue: true };
    await inbox.send(agent, content, queued).catch((error: unknown) => {
      // Its outcome from an earlier run stands, and is in the counts.
      if (!(error instanceof RequestError)) throw error;
    });
    const isLast = index + 1 === lines.length;
    if (isLast || process.stderr.isTTY)
      show(`Queued ${index + 1} of ${lines.length}, with the label ${label}`, isLast);
  }
  return label;
}

/** Shows progress until each of the batch's tasks has ended or asks a question. */
export async function awaitBatch(
  inbox: Inbox,
  filter: { agent: string; label: string },
  total: number,
  timeoutMs?: number,
): Promise<Counts> {
  const show = progressLine();
  const deadline = performance.now() + (timeoutMs || Infinity);
  for (;;) {
    const counts = await inbox.counts(filter);
    const { queued, running } = tally(counts);
    const isDone = queued + running === 0;
    const isLate = performance.now() > deadline;
    show(describeCounts(counts, total), isDone || isLate);
    if (isDone) return counts;
    if (isLate)
      throw new InboxError(
        'wait_timeout',
        `The batch is not done. To look again: a2a-inbox counts --label ${filter.label}`,
      );
    await sleep(TIMINGS.readers.pollMs);
  }
}
