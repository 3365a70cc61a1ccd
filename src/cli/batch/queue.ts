import { RequestError } from '../../requests/errors.js';
import { sendOptionsSchema, type SendOptions } from '../../requests/options.js';
import { InboxError } from '../../support/errors.js';
import { fingerprint } from '../../support/ids.js';
import { validate } from '../../support/validate.js';
import type { Session } from '../session.js';
import { errorAt, refusal } from './entry.js';
import { progressLine, type Batch } from './progress.js';
import type { Line } from './read.js';

type Identified = Line & { options: { messageId: string } };

const plainPrint = (value: unknown): string => Buffer.from(fingerprint(value), 'base64url').toString('hex');

/** A line's id comes from what it says and not from where it stands, so it outlasts edits to the other lines. */
function identify(lines: Line[], shared: SendOptions): Identified[] {
  const copies = new Map<string, number>();
  const owners = new Map<string, string>();
  return lines.map(({ where, content, options: own }) => {
    const options = { ...shared, ...own, labels: { ...shared.labels, ...own.labels }, queue: true };
    try {
      validate(sendOptionsSchema, { ...options, labels: { batch: '', ...options.labels } });
    } catch (error) {
      throw errorAt(where, error);
    }
    const print = plainPrint([content, { ...options, force: undefined, traceparent: undefined }]);
    const copy = (copies.get(print) ?? 0) + 1;
    copies.set(print, copy);
    const { messageId = `${print}-${copy}` } = options;
    if (owners.has(messageId)) throw refusal(where, `has the messageId of ${owners.get(messageId)}`);
    owners.set(messageId, where);
    return { where, content, options: { ...options, messageId } };
  });
}

/** Checks all the messages, and then queues those that no earlier run has. One that failed is queued again. */
export async function queueBatch(
  { inbox, runtime }: Session,
  agent: string,
  lines: Line[],
  shared: SendOptions,
): Promise<Batch> {
  const messages = identify(lines, shared);
  const own = plainPrint([agent, messages.map(({ options }) => options.messageId).sort()]).slice(0, 12);
  const batch: Batch = { agent, label: `batch:${own}`, total: lines.length, outside: [] };
  const show = progressLine();
  let known = 0;
  for (const [index, { where, content, options }] of messages.entries()) {
    const earlier = await runtime.store.requests.find(agent, options.messageId);
    // A line that came in an earlier file keeps that file's label, since another would make it a conflict.
    const labels = { batch: own, ...options.labels };
    labels.batch = earlier?.terms.labels?.batch ?? labels.batch;
    const request = await inbox.send(agent, content, { ...options, labels }).catch((error: unknown) => {
      // Its outcome from an earlier run stands, and is counted.
      if (error instanceof RequestError) return error.request;
      throw error instanceof InboxError && error.code === 'message_conflict' ? errorAt(where, error) : error;
    });
    if (request.rpcId === earlier?.record.rpcId) known += 1;
    if (labels.batch !== own) batch.outside.push(options.messageId);
    const isLast = index + 1 === lines.length;
    const queued = `Queued ${index + 1 - known} of ${lines.length}, with the label ${batch.label}`;
    if (isLast || process.stderr.isTTY)
      show(known > 0 ? `${queued}; an earlier run has queued ${known}` : queued, isLast);
  }
  return batch;
}
