import type { RetryOptions } from '../config/options.js';
import type { Attempt } from '../redis/stores/deliveries/dead-letters.js';
import type { Delivery, Settlement } from '../redis/stores/deliveries/deliveries.js';
import type { Runtime } from '../runtime.js';
import { isoTime, messageOf, truncate } from '../support/text.js';
import type { InboxEvent } from '../tasks/events.js';
import { eventId } from '../tasks/head.js';
import { retryDelay } from './retry.js';

/** The last two of these it has caused by itself, since it then runs alone. */
const MAX_DEATHS = 4;

export interface AttemptContext {
  readonly signal: AbortSignal;
  readonly attempt: number;
}

/** A subscriber as delivery sees it, whether it has handlers or a callback URL. */
export interface Recipient {
  name: string;
  retry: Required<RetryOptions>;
  concurrency: number;
  timeoutMs: number;
  receive(event: InboxEvent, context: AttemptContext): Promise<void>;
}

type Result = 'delivered' | 'abandoned' | { error: unknown };

/** Ends when the recipient does, or times out, or is abandoned. A recipient that ignores its signal keeps running. */
function hand(
  recipient: Recipient,
  event: InboxEvent,
  attempt: number,
  onStart: (abandon: (reason: Error) => void) => void,
): Promise<Result> {
  return new Promise((resolve) => {
    const controller = new AbortController();
    const end = (result: Result, abortReason?: Error): void => {
      clearTimeout(timer);
      resolve(result);
      if (abortReason) controller.abort(abortReason);
    };
    const timer = setTimeout(() => {
      const error = new Error(`Timed out after ${recipient.timeoutMs} ms`);
      end({ error }, error);
    }, recipient.timeoutMs);
    onStart((reason) => end('abandoned', reason));

    const context = {
      attempt,
      // A signal is costly to make, and most handlers never look at theirs.
      get signal() {
        return controller.signal;
      },
    };
    recipient.receive(event, context).then(
      () => end('delivered'),
      (error: unknown) => end({ error }),
    );
  });
}

/** Tries one event once, and says what to record. `onStart` gets the function that abandons the attempt. */
export async function attemptDelivery(
  runtime: Runtime,
  recipient: Recipient,
  delivery: Delivery,
  onStart: (abandon: (reason: Error) => void) => void,
): Promise<Settlement> {
  const { store, metrics } = runtime;
  const subscriber = recipient.name;
  const event = await store.subjects.hydrate(delivery.subject, delivery.about, delivery.event);
  if (!event) return { delivery, action: 'finish' };

  const result = await hand(recipient, event, delivery.attempts.length + 1, onStart);
  if (result === 'abandoned') return { delivery, action: 'release' };
  if (result === 'delivered') {
    metrics.deliveries.inc({ subscriber, outcome: 'delivered' });
    metrics.endToEndSeconds.observe({ subscriber }, (Date.now() - delivery.event.at) / 1000);
    return { delivery, action: 'continue' };
  }

  const error = truncate(messageOf(result.error), 500);
  const attempts = [...delivery.attempts, { at: isoTime(Date.now()), error }];
  const failures = attempts.filter(({ died }) => !died).length;
  return afterFailure(
    runtime,
    subscriber,
    delivery,
    attempts,
    retryDelay(recipient.retry, failures, result.error),
  );
}

/** What to record for an event that was in hand when a process died. */
export function afterDeath(runtime: Runtime, subscriber: string, delivery: Delivery): Settlement {
  const error = 'The process died or froze while it had this event';
  const attempts = [...delivery.attempts, { at: isoTime(Date.now()), error, died: true as const }];
  const deaths = attempts.filter(({ died }) => died).length;
  return afterFailure(runtime, subscriber, delivery, attempts, deaths < MAX_DEATHS ? 0 : undefined);
}

/** With no `delayMs`, the event becomes a dead letter. */
function afterFailure(
  { log, metrics }: Runtime,
  subscriber: string,
  delivery: Delivery,
  attempts: Attempt[],
  delayMs: number | undefined,
): Settlement {
  const { about, event } = delivery;
  const { agent, taskId, contextId } = about;
  const ids = { subscriber, agent, taskId, contextId, eventId: eventId(about, event) };
  const fields = { ...ids, type: event.type, attempt: attempts.length, error: attempts.at(-1)?.error };
  metrics.deliveries.inc({ subscriber, outcome: delayMs === undefined ? 'dead' : 'retried' });
  if (delayMs === undefined) {
    log.error(fields, 'An event became a dead letter');
    return { delivery, action: 'bury', attempts };
  }
  log.warn({ ...fields, retryInMs: delayMs }, 'A subscriber failed');
  return { delivery, action: 'retry', delayMs, attempts };
}
