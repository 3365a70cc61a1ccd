import { removeLeftovers, withdraw } from '../requests/ledger.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import { canonicalJson } from '../support/ids.js';
import { idSchema, nameSchema, validate } from '../support/validate.js';
import { newArrival, requestSubject, subjectOf, type StoredRequest } from '../tasks/arrival.js';
import { withLabels, type StoredEvent } from '../tasks/head.js';
import { eraseSubject, eraseTask } from './erase.js';

/** No lasting tombstone, since a messageId may be used again, and a context may go on. */
const TOMBSTONE_MS = 0;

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
  const { subjects } = runtime.store;
  for (;;) {
    const stored = await subjects.read(subject);
    const [doomed, kept]: [StoredEvent[], StoredEvent[]] = [[], []];
    for await (const event of subjects.everyStoredEvent(subject)) {
      if (!event.erased)
        (matches(event) ? doomed : kept).push({ ...event, message: undefined, request: undefined });
    }
    if (doomed.length === 0) return false;
    // A message that came before its task did is part of that task.
    if (stored.head?.task) return eraseTask(runtime, stored.head.about).then(() => true);
    // First, since a second try would find nothing to erase. Then again, for a handler that has failed in between.
    await forgetFailures(runtime, subject, doomed);
    const labels = kept.reduce<string[]>((pairs, event) => withLabels(pairs, event.labels ?? {}), []);
    // Either fails if another message has come meanwhile, which may be someone else's.
    const erasing =
      kept.length > 0
        ? subjects.blank(stored, doomed, labels)
        : subjects.remove(stored, 'erase', { tombstoneMs: TOMBSTONE_MS });
    if (!(await erasing)) continue;
    await forgetFailures(runtime, subject, doomed);
    return true;
  }
}

/** Erases a request that has no task, with its events and the agent's direct answer. The request goes last but for its webhook. */
export async function eraseStoredRequest(runtime: Runtime, stored: StoredRequest): Promise<void> {
  const { agent, messageId, contextId, message, taskId, status } = stored.record;
  if (message && taskId === undefined && status !== 'pending') {
    const subject = subjectOf(newArrival(agent, 'response', { kind: 'message', contextId, message }));
    await eraseEvents(runtime, subject, (event) => canonicalJson(event.message) === canonicalJson(message));
  }
  await withdraw(runtime, stored.record);
  await removeLeftovers(runtime.store, stored);
  await eraseSubject(runtime, requestSubject(agent, messageId), TOMBSTONE_MS);
}

/** Withdraws a queued request, or erases one that has no task. */
export async function eraseRequest(runtime: Runtime, agent: string, id: string): Promise<void> {
  const stored = await runtime.store.requests.find(
    validate(nameSchema, agent, 'agent'),
    validate(idSchema, id, 'id'),
  );
  if (!stored) throw new InboxError('not_found', `The inbox has no such request to the agent "${agent}"`);
  await eraseStoredRequest(runtime, stored);
}
