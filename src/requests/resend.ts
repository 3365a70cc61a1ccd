import { requireTask } from '../agents/task-refs.js';
import { readMemberRef } from '../redis/stores/groups.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import type { StoredRequest } from '../tasks/arrival.js';
import type { RequestRecord } from '../tasks/records.js';
import { begin, extrasIn, isRival, prepare, type Beginning, type Prepared } from './attempt.js';
import { requireRequest } from './find.js';
import { requireOpen } from './reply.js';
import { canResend, hasUnusableAnswer } from './rules.js';

const conflict = (message: string): InboxError => new InboxError('request_conflict', message);

/** A reply goes again only while its question is open, and has no other answer. */
async function questionOfReply(runtime: Runtime, { record }: StoredRequest): Promise<Beginning['question']> {
  const { inReplyTo, messageId } = record;
  if (inReplyTo === undefined) return undefined;
  const { task, subject } = await requireTask(runtime, record);
  const earlierReply = await runtime.store.requests.answerTo(subject, inReplyTo);
  const other = earlierReply?.record.messageId === messageId ? undefined : earlierReply?.record;
  const id = requireOpen(task, inReplyTo, other !== undefined && other.status !== 'failed' && !other.message);
  return { id, seq: task.statusSeq, earlierReply };
}

async function prepareAgain(runtime: Runtime, stored: StoredRequest): Promise<Prepared> {
  const { record, queued, terms, ownLabels, content } = stored;
  const { agent, messageId, taskId, contextId, referenceTaskIds, inReplyTo } = record;
  const { parts } = await runtime.store.requests.withParts(stored);
  const extras = extrasIn(queued ?? stored.extras ?? {});
  const options = { ...extras, messageId, contextId, referenceTaskIds, queue: queued && true, force: true };
  const prepared = await prepare(runtime, agent, parts, options, taskId);
  // A reply's parts are stored in the form that its agent takes, so they have another fingerprint.
  if (inReplyTo === undefined && prepared.print !== content)
    throw conflict(
      'Not all of this message is stored. Send it again yourself, with its messageId and force.',
    );
  return {
    ...prepared,
    terms,
    print: content,
    given: { labels: ownLabels, isRefinement: ownLabels && true },
  };
}

async function requireResendable(runtime: Runtime, { record, terms }: StoredRequest): Promise<void> {
  if (hasUnusableAnswer(record)) throw conflict('The agent has made a task for this message');
  if (!canResend(record, true))
    throw conflict(`The request is ${record.status}; only a failed or unknown one can be sent again`);
  const group =
    terms.member === undefined ? undefined : await runtime.store.groups.get(readMemberRef(terms.member).uid);
  if (group && group.state !== 'open' && (group.cancelRest || record.cancelRequestedAt !== undefined))
    throw conflict(`Its group has ended as ${group.state}, and wants no more of its members`);
}

/** Sends a failed or unknown request again, from what is stored. One that was queued is queued again. */
export async function resendRequest(runtime: Runtime, agent: string, id: string): Promise<RequestRecord> {
  for (let lost: Beginning | undefined; ;) {
    const earlier = await requireRequest(runtime, agent, id);
    if (isRival(earlier, lost)) throw conflict('Another call has just sent it again');
    await requireResendable(runtime, earlier);
    // Its credentials are still stored.
    const beginning = { access: {}, earlier, question: await questionOfReply(runtime, earlier) };
    const sent = await begin(runtime, await prepareAgain(runtime, earlier), beginning);
    if (sent) return sent;
    lost = beginning;
  }
}
