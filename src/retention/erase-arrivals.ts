// News that was on its way when its request or its webhook was erased. An erasure cannot find what has no record yet,
// so it leaves tombstones. Apply checks for them before its commit, and again after it: an erasure that came in between
// may have missed what the commit wrote.
import { isPassing } from '../redis/connection/outage.js';
import { erasedAmong } from '../redis/stores/belongings.js';
import { forgetQuarantined } from '../redis/stores/subjects/quarantine.js';
import type { Runtime } from '../runtime.js';
import { canonicalJson } from '../support/ids.js';
import { messageOf } from '../support/text.js';
import { subjectOf, type Arrival } from '../tasks/arrival.js';
import type { Head } from '../tasks/head.js';
import type { Labels } from '../tasks/records.js';
import { eraseFilesOf, eraseParked, sourceIdOf } from './erase-waiting.js';
import { eraseEvents } from './erase-taskless.js';
import { eraseTaskSubject, readToErase } from './erase.js';

/** Most news is about a task that an erasure can find and give a tombstone, so it needs no check here. */
function sourceToCheck(arrival: Arrival): string | undefined {
  if (!arrival?.update) return undefined;
  const { update, rpcId, terms, quarantine } = arrival;
  const isAtRisk = update.taskId === undefined || (rpcId ?? terms?.labels ?? quarantine) !== undefined;
  return isAtRisk ? sourceIdOf(arrival) : undefined;
}

/** Whether a task has been given labels in place of its webhook's. */
function hasOtherLabels({ about, task }: Head, ofWebhook: Labels = {}): boolean {
  const labels = task?.hasWebhookTerms ? about.labels : { ...ofWebhook, ...about.labels };
  return Object.entries(ofWebhook).some(([key, value]) => labels[key] !== value);
}

/** Erases what an arrival from an erased source has left. Resolves to what may still be applied of it. */
async function undo(runtime: Runtime, arrival: Arrival): Promise<Arrival | undefined> {
  const { update, rpcId, webhookId, terms, quarantine } = arrival;
  const subject = subjectOf(arrival);
  if (webhookId !== undefined) {
    await forgetQuarantined(runtime.store.db, webhookId);
    await eraseParked(runtime, subject);
  }
  if (quarantine !== undefined) return undefined;

  const { head } = await readToErase(runtime, subject);
  if (!head) await eraseFilesOf(runtime, arrival);
  const isWebhooksTask = head?.task !== undefined && rpcId === undefined;
  if (isWebhooksTask && hasOtherLabels(head, terms?.labels)) {
    // It is someone else's, and must not lose a push that was acknowledged. A body for quarantine is not its own.
    const isInContext = (update.contextId ?? head.about.contextId) === head.about.contextId;
    return isInContext ? { ...arrival, terms: undefined } : undefined;
  }
  // A direct answer can name a task that its request did not begin.
  const isRequestsTask = rpcId !== undefined && update.kind !== 'message';
  if (isWebhooksTask || isRequestsTask) {
    await eraseTaskSubject(runtime, subject);
  } else if (update.kind === 'request') {
    await eraseEvents(runtime, subject, ({ request }) => request?.rpcId === update.request.rpcId);
  } else if (update.kind === 'announcement') {
    await eraseEvents(runtime, subject, () => true);
  } else if (update.kind === 'message') {
    const [said, labels] = [canonicalJson(update.message), canonicalJson(terms?.labels)];
    await eraseEvents(
      runtime,
      subject,
      (event) => canonicalJson(event.message) === said && (!terms || canonicalJson(event.labels) === labels),
    );
  }
  return undefined;
}

/** Resolves to the arrivals that may be applied, and to those that may not. */
export async function screen(
  runtime: Runtime,
  arrivals: Arrival[],
): Promise<[kept: Arrival[], dropped: Arrival[]]> {
  const erased = await erasedAmong(
    runtime.store.db,
    arrivals.map(sourceToCheck).filter((source) => source !== undefined),
  );
  if (erased.size === 0) return [arrivals, []];
  const [kept, dropped]: [Arrival[], Arrival[]] = [[], []];
  for (const arrival of arrivals) {
    const rest = erased.has(sourceToCheck(arrival) ?? '')
      ? await undo(runtime, arrival).catch((error: unknown) => {
          if (isPassing(error)) throw error;
          // One damaged subject must not fail the others' pushes.
          runtime.log.error({ agent: arrival.agent, error: messageOf(error) }, 'Could not finish an erasure');
          return undefined;
        })
      : arrival;
    if (rest === undefined) dropped.push(arrival);
    else kept.push(rest);
  }
  return [kept, dropped];
}
