import { withGroup } from '../groups/read.js';
import { crashesIn, idOf, MAX_RUN, type Delivery, type Report } from '../redis/stores/deliveries/runs.js';
import type { Runtime } from '../runtime.js';
import { isObject } from '../support/objects.js';
import { isoTime, messageOf, truncate } from '../support/text.js';
import { traced } from '../support/tracing.js';
import type { Attempt, InboxEvent } from '../tasks/events.js';
import type { EndpointBreaker } from './endpoint-breaker.js';
import { CRASHES_BEFORE_ALONE } from './lane.js';
import type { AttemptContext, Recipient } from './recipient.js';
import { retryDelay } from './retry.js';

/** An event becomes a dead letter once it has crashed two processes while it ran alone. */
const MAX_CRASHES = CRASHES_BEFORE_ALONE + 2;

const MAX_STACK_LENGTH = 4000;

/** Gets the function that abandons the attempt, and returns whether the attempt may begin. */
type OnStart = (abandon: (reason: Error) => void) => boolean;

type Result = 'delivered' | 'abandoned' | { error: unknown };

/** A signal is costly to make, and most handlers never look at theirs. So it is made when it is first read. */
class Context implements AttemptContext {
  /** All contexts share one getter. V8 would keep a getter of its own, and with it the event, until a full collection. */
  static readonly #signal: PropertyDescriptor = {
    enumerable: true,
    configurable: true,
    get(this: Context): AbortSignal {
      return this.#controller.signal;
    },
  };

  declare readonly signal: AbortSignal;
  readonly #controller: AbortController;

  constructor(
    readonly attempt: number,
    readonly traceparent: string | undefined,
    controller: AbortController,
  ) {
    this.#controller = controller;
    Object.defineProperty(this, 'signal', Context.#signal);
  }
}

/** Ends when the recipient does, or times out, or is abandoned. A recipient that ignores its signal keeps running. */
function hand(
  recipient: Recipient,
  event: InboxEvent,
  { attempt, traceparent }: Omit<AttemptContext, 'signal'>,
  onStart: OnStart,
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
    if (!onStart((reason) => end('abandoned', reason))) return end('abandoned');

    recipient.receive(event, new Context(attempt, traceparent, controller)).then(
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

/** Tries one event once, and says what to record. */
export async function attemptDelivery(
  runtime: Runtime,
  recipient: Recipient,
  breaker: EndpointBreaker,
  delivery: Delivery,
  onStart: OnStart,
): Promise<Report> {
  const { store, metrics } = runtime;
  const { subject, about, event: stored } = delivery;
  const subscriber = recipient.name;
  const isReplay = 'step' in stored;
  const reading = isReplay
    ? store.subjects.event(subject, stored.seq)
    : store.subjects.hydrate(subject, about, stored);
  let event = await reading;
  if (event?.type === 'group.ended') event = await withGroup(runtime, event);
  if (!event) return { delivery, kind: 'finished', outcome: 'unwanted', nextRun: MAX_RUN };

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
  if (result === 'abandoned') return release(delivery);
  if (result === 'delivered') {
    breaker.noteSuccess(startedAt);
    metrics.deliveries.inc({ subscriber, outcome: 'delivered' });
    if (!isReplay) metrics.endToEndSeconds.observe({ subscriber }, (store.db.now() - stored.at) / 1000);
    return { delivery, kind: 'finished', outcome: 'delivered', nextRun: MAX_RUN };
  }

  const error = truncate(messageOf(result.error), 500);
  breaker.noteFailure(delivery, error, result.error);
  const attempts: Attempt[] = [
    // Only the last stack is kept, since an event may fail a hundred times.
    ...delivery.attempts.map(({ stack: _stack, ...earlier }) => earlier),
    { at: isoTime(store.db.now()), error, stack: recipient.endpoint ? undefined : stacksOf(result.error) },
  ];
  const failures = attempts.length - crashesIn(attempts);
  return reportFailure(
    runtime,
    subscriber,
    delivery,
    attempts,
    retryDelay(recipient.retry, failures, result.error),
  );
}

/** Lets go of the lane, with no new attempt on record. */
export function release(delivery: Delivery, delayMs = 0): Report {
  return { delivery, kind: 'failed', delayMs, attempts: delivery.attempts };
}

export const crash = (now: number): Attempt => ({
  at: isoTime(now),
  error: 'The process died or froze while it had this event',
  died: true,
});

/** What to record for an event that a process had when it crashed. */
export function afterCrash(runtime: Runtime, subscriber: string, delivery: Delivery): Report {
  const attempts = [...delivery.attempts, crash(runtime.store.db.now())];
  return reportFailure(
    runtime,
    subscriber,
    delivery,
    attempts,
    crashesIn(attempts) < MAX_CRASHES ? 0 : undefined,
  );
}

/** With no `delayMs`, the event becomes a dead letter. */
function reportFailure(
  { log, metrics }: Runtime,
  subscriber: string,
  delivery: Delivery,
  attempts: Attempt[],
  delayMs: number | undefined,
): Report {
  const { about, event } = delivery;
  const { agent, taskId, contextId } = about;
  const ids = { subscriber, agent, taskId, contextId, eventId: idOf(delivery) };
  const { error, stack } = attempts.at(-1) as Attempt;
  const fields = { ...ids, type: event.type, attempt: attempts.length, error, stack };
  metrics.deliveries.inc({ subscriber, outcome: delayMs === undefined ? 'dead' : 'retried' });
  if (delayMs === undefined) {
    log.error(fields, 'An event became a dead letter');
    return { delivery, kind: 'dead', attempts };
  }
  log.warn({ ...fields, retryInMs: delayMs }, 'A subscriber failed');
  return { delivery, kind: 'failed', delayMs, attempts };
}
