import type { Attempt } from '../redis/stores/deliveries/dead-letters.js';
import { idOf, MAX_RUN, type Delivery, type Settlement } from '../redis/stores/deliveries/leases.js';
import type { Runtime } from '../runtime.js';
import { isObject } from '../support/objects.js';
import { isoTime, messageOf, truncate } from '../support/text.js';
import { traced } from '../support/tracing.js';
import type { InboxEvent } from '../tasks/events.js';
import { HealthKeeper } from './health.js';
import type { AttemptContext, Recipient } from './recipient.js';
import { retryDelay } from './retry.js';

/** The last two of these it has caused by itself, since it then runs alone. */
const MAX_DEATHS = 4;

const MAX_STACK_LENGTH = 4000;

type Result = 'delivered' | 'abandoned' | { error: unknown };

/** Ends when the recipient does, or times out, or is abandoned. A recipient that ignores its signal keeps running. */
function hand(
  recipient: Recipient,
  event: InboxEvent,
  { attempt, traceparent }: Omit<AttemptContext, 'signal'>,
  onStart: (abandon: (reason: Error) => void) => void,
): Promise<'delivered' | 'abandoned'> {
  return new Promise((resolve, reject) => {
    const controller = new AbortController();
    const end = (result: Result, abortReason?: Error): void => {
      clearTimeout(timer);
      if (typeof result === 'string') resolve(result);
      else reject(result.error);
      if (abortReason) controller.abort(abortReason);
    };
    const timer = setTimeout(() => {
      const error = new Error(`Timed out after ${recipient.timeoutMs} ms`);
      end({ error }, error);
    }, recipient.timeoutMs);
    onStart((reason) => end('abandoned', reason));

    const context = {
      attempt,
      traceparent,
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

/** With the stacks of its causes, and none of its other fields, which may hold a request's credentials. */
function stacksOf(error: unknown): string | undefined {
  const stacks: string[] = [];
  for (
    let next = error;
    isObject(next) && typeof next.stack === 'string' && stacks.length < 3;
    next = next.cause
  )
    stacks.push(truncate(next.stack, MAX_STACK_LENGTH));
  return stacks.join('\nCaused by: ') || undefined;
}

/** Tries one event once, and says what to record. `onStart` gets the function that abandons the attempt. */
export async function attemptDelivery(
  runtime: Runtime,
  recipient: Recipient,
  health: HealthKeeper,
  delivery: Delivery,
  onStart: (abandon: (reason: Error) => void) => void,
): Promise<Settlement> {
  const { store, metrics } = runtime;
  const { subject, about, event: stored } = delivery;
  const subscriber = recipient.name;
  const isReplay = 'step' in stored;
  const event = await (isReplay
    ? store.subjects.event(subject, stored.seq)
    : store.subjects.hydrate(subject, about, stored));
  if (!event) return { delivery, action: 'done', outcome: 'unwanted', nextRun: MAX_RUN };

  const attempt = delivery.attempts.length + 1;
  const attributes = {
    'a2a.agent': event.agent,
    'a2a.task_id': event.taskId,
    'a2a.event_id': event.id,
    'a2a.event_type': event.type,
    'a2a.subscriber': subscriber,
  };
  const startedAt = store.db.now();
  const result: Result = await traced(
    'deliver',
    (isReplay ? undefined : stored.traceparent) ?? about.traceparent,
    attributes,
    (traceparent) => hand(recipient, event, { attempt, traceparent }, onStart),
  ).catch((error: unknown) => ({ error }));
  if (result === 'abandoned') return { delivery, action: 'release' };
  if (result === 'delivered') {
    health.noteSuccess(startedAt);
    metrics.deliveries.inc({ subscriber, outcome: 'delivered' });
    if (!isReplay) metrics.endToEndSeconds.observe({ subscriber }, (Date.now() - stored.at) / 1000);
    return { delivery, action: 'done', outcome: 'delivered', nextRun: MAX_RUN };
  }

  const error = truncate(messageOf(result.error), 500);
  health.noteFailure(delivery, error, result.error);
  const attempts: Attempt[] = [
    // Only the last stack is kept, since an event may fail a hundred times.
    ...delivery.attempts.map(({ stack: _stack, ...earlier }) => earlier),
    { at: isoTime(store.db.now()), error, stack: recipient.isEndpoint ? undefined : stacksOf(result.error) },
  ];
  const failures = attempts.filter(({ died }) => !died).length;
  return afterFailure(
    runtime,
    subscriber,
    delivery,
    attempts,
    retryDelay(recipient.retry, failures, result.error),
  );
}

export const death = (): Attempt => ({
  at: isoTime(Date.now()),
  error: 'The process died or froze while it had this event',
  died: true,
});

/** What to record for an event that was in hand when a process died. */
export function afterDeath(runtime: Runtime, subscriber: string, delivery: Delivery): Settlement {
  const attempts = [...delivery.attempts, death()];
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
  const ids = { subscriber, agent, taskId, contextId, eventId: idOf(delivery) };
  const { error, stack } = attempts.at(-1) as Attempt;
  const fields = { ...ids, type: event.type, attempt: attempts.length, error, stack };
  metrics.deliveries.inc({ subscriber, outcome: delayMs === undefined ? 'dead' : 'retried' });
  if (delayMs === undefined) {
    log.error(fields, 'An event became a dead letter');
    return { delivery, action: 'bury', attempts };
  }
  log.warn({ ...fields, retryInMs: delayMs }, 'A subscriber failed');
  return { delivery, action: 'retry', delayMs, attempts };
}
