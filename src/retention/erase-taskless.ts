import { z } from 'zod';
import { belongingsOf } from '../redis/stores/belongings.js';
import { blankEvents, eraseStored } from '../redis/stores/subjects/removal.js';
import { eraseBelongings } from '../requests/erased.js';
import { findRequest, noSuchRequest } from '../requests/find.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { canonicalJson } from '../support/ids.js';
import { validate } from '../support/validate.js';
import { newArrival, requestSubject, subjectOf, taskSubject, type StoredRequest } from '../tasks/arrival.js';
import { withLabels, type StoredEvent } from '../tasks/head.js';
import { REQUEST_STATUSES } from '../tasks/records.js';
import { eraseWaiting } from './erase-waiting.js';
import { eraseSubject, eraseTaskSubject, NO_TOMBSTONE, readToErase } from './erase.js';

/** Drops what handlers' failures have left of some events, since an error may quote the content. */
async function forgetFailures({ store }: Runtime, subject: string, events: StoredEvent[]): Promise<void> {
  const letters = await store.deadLetters.ofSubject(subject);
  await store.deadLetters.resolve(
    'discard',
    letters.filter(({ seq }) => events.some((event) => event.seq === seq)),
  );
  await Promise.all([store.deliveries.forgetAttempts(subject), store.health.forget(subject)]);
}

/** Erases some of the events of a subject that has no task. Resolves to whether there were any. */
export async function eraseEvents(
  runtime: Runtime,
  subject: string,
  matches: (event: StoredEvent) => boolean,
): Promise<boolean> {
  const { db, subjects } = runtime.store;
  for (;;) {
    const stored = await subjects.read(subject);
    const [doomed, kept]: [StoredEvent[], StoredEvent[]] = [[], []];
    for await (const event of subjects.everyStoredEvent(subject)) {
      if (event.erased) continue;
      if (matches(event)) doomed.push(event);
      else kept.push({ ...event, message: undefined, request: undefined });
    }
    if (doomed.length === 0) return false;
    // A message that came before its task did is part of that task.
    if (stored.head?.task) return eraseTaskSubject(runtime, subject).then(() => true);
    // Forget the failures before the events go, or a second try would miss them; and after, in case a handler has just failed.
    await forgetFailures(runtime, subject, doomed);
    const labels = kept.reduce<string[]>((pairs, event) => withLabels(pairs, event.labels ?? {}), []);
    // Either fails if another message has come meanwhile, which may be someone else's.
    const erasing =
      kept.length > 0
        ? blankEvents(db, stored, { events: doomed, eventLabels: labels })
        : eraseStored(db, stored, NO_TOMBSTONE);
    if (!(await erasing)) continue;
    await forgetFailures(runtime, subject, doomed);
    return true;
  }
}

/** Erases the events that a request with no task has caused: its failures, and the agent's direct answer. */
async function eraseEventsOf(runtime: Runtime, { record }: StoredRequest): Promise<void> {
  const { agent, messageId, contextId, message } = record;
  if (message) {
    const subject = subjectOf(newArrival(agent, 'response', { kind: 'message', contextId, message }));
    await eraseEvents(runtime, subject, (event) => canonicalJson(event.message) === canonicalJson(message));
  }
  await eraseSubject(runtime, requestSubject(agent, messageId), NO_TOMBSTONE);
}

/** Erases a request that has no task and is not on its way. False if it has changed since it was read. */
export async function eraseStoredRequest(runtime: Runtime, stored: StoredRequest): Promise<boolean> {
  const { store } = runtime;
  const { agent, messageId, error } = stored.record;
  const belongings = await belongingsOf(store, [stored]);
  // A push may have named a task that the request does not know of: it is still in the queue, or was quarantined.
  const taskId = belongings.webhooks[0]?.taskId;
  if (taskId !== undefined && error?.code !== 'task_id_reused') {
    const subject = taskSubject(agent, taskId);
    const { head } = await readToErase(runtime, subject);
    if ((head?.task?.messageId ?? messageId) === messageId) {
      await eraseTaskSubject(runtime, subject);
      belongings.webhooks = [];
    }
  }
  // Erase the events before the request, which a second try needs to find them; and after, in case one has just been applied.
  await eraseEventsOf(runtime, stored);
  if (!(await eraseBelongings(runtime, belongings))) return false;
  await eraseEventsOf(runtime, stored);
  return true;
}

export const deleteRequestSchema = z.strictObject({ status: z.enum(REQUEST_STATUSES).optional() });

/** Withdraws a queued request, or erases one that has no task. */
export async function eraseRequest(
  runtime: Runtime,
  agent: string,
  id: string,
  options: object = {},
): Promise<void> {
  const { status } = validate(deleteRequestSchema, options);
  for (let isFirstTry = true; ; isFirstTry = false) {
    const stored = await findRequest(runtime, agent, id);
    if (!stored && isFirstTry) throw noSuchRequest(agent);
    if (stored && status !== undefined && stored.record.status !== status)
      throw new InboxError(
        'request_conflict',
        `The request is no longer ${status}, but ${stored.record.status}`,
      );
    if (stored?.record.status === 'pending')
      throw new InboxError('request_conflict', 'The request is on its way to the agent');
    if (stored?.record.taskId !== undefined)
      throw new InboxError('request_conflict', 'The request has a task; cancel or delete that');
    if (!stored || (await eraseStoredRequest(runtime, stored))) return eraseWaiting(runtime);
  }
}
