import { accessOf, type Access } from '../agents/credentials.js';
import { requireTask } from '../agents/task-refs.js';
import type { Runtime } from '../runtime.js';
import { validate } from '../support/validate.js';
import type { RequestRecord, TaskRef } from '../tasks/records.js';
import {
  begin,
  earlierAttempt,
  isRival,
  prepare,
  sameContext,
  type Beginning,
  type Prepared,
} from './attempt.js';
import { requireRoomForLabels } from './labels.js';
import { firstOutcome } from './ledger.js';
import { sendOptionsSchema, type Content, type SendOptions } from './options.js';
import { canResend } from './rules.js';

async function beginTask(
  runtime: Runtime,
  prepared: Prepared,
  inherited: Access = {},
): Promise<RequestRecord> {
  const { headers: chosen = inherited.headers, force } = prepared.options;
  // Do not store empty headers: an empty map means that the headers have been replaced.
  const headers = Object.keys(chosen ?? {}).length > 0 ? chosen : undefined;
  const access = { ...inherited, headers, replacedHeaders: undefined };
  for (let lost: Beginning | undefined; ;) {
    const earlier = await earlierAttempt(runtime, prepared);
    // Concurrent callers with one messageId share one outcome, even a failure.
    if (earlier && (isRival(earlier, lost) || !canResend(earlier.record, force)))
      return firstOutcome(runtime, earlier);
    const beginning = { access, earlier };
    const record = await begin(runtime, prepared, beginning);
    if (record) return record;
    lost = beginning;
  }
}

export async function send(
  runtime: Runtime,
  agent: string,
  content: Content,
  options: SendOptions = {},
): Promise<RequestRecord> {
  return beginTask(runtime, await prepare(runtime, agent, content, validate(sendOptionsSchema, options)));
}

export async function refine(
  runtime: Runtime,
  task: TaskRef,
  content: Content,
  given: SendOptions = {},
): Promise<RequestRecord> {
  const options = validate(sendOptionsSchema, given);
  const head = await requireTask(runtime, task);
  const { agent, taskId, data, labels } = head.about;
  requireRoomForLabels(labels, options.labels);
  const refinement = {
    ...options,
    contextId: sameContext(head, options.contextId),
    referenceTaskIds: [...new Set([taskId as string, ...(options.referenceTaskIds ?? [])])],
    data: options.data === undefined ? data : options.data,
    labels: { ...labels, ...options.labels },
  };
  const own = { labels: options.labels, headers: options.headers, isRefinement: true };
  return beginTask(
    runtime,
    { ...(await prepare(runtime, agent, content, refinement)), given: own, basis: head.subject },
    await accessOf(runtime, head.subject, head),
  );
}
