import type { EventPattern, InboxEvent } from '../tasks/events.js';

export interface RetryOptions {
  /** Tries in all, the first included. Default 100, which takes about a day. */
  attempts?: number;
  /** The first pause. Each is twice the last, up to 15 minutes. Default 1 s. */
  delayMs?: number;
}

export interface SubscribeOptions {
  retry?: RetryOptions;
  /** How many tasks this process handles at once. One task's events always go one by one. Default 100. */
  concurrency?: number;
  /** After this long, `signal` aborts and the attempt counts as failed. Default 60 s. */
  timeoutMs?: number;
}

export interface Subscription extends AsyncDisposable {
  readonly name: string;
  /** Lets running handlers finish and takes no more events. The subscriber's events then wait for it. */
  stop(): Promise<void>;
}

export interface SubscriberConfig {
  url: string;
  /** Default: all. */
  events?: EventPattern[];
  retry?: RetryOptions;
}

export interface SubscriberRecord {
  name: string;
  kind: 'handlers' | 'http';
  url?: string;
  events: EventPattern[];
  retry: Required<RetryOptions>;
  paused: boolean;
  /** Events that it has yet to get. */
  backlog: number;
  deadLetters: number;
  createdAt: string;
}

/** A delivery that failed. */
export interface Attempt {
  at: string;
  error: string;
  /** The process stopped or froze with the event in hand. That spends none of `retry.attempts`. */
  died?: true;
}

export interface DeadLetter<Data = unknown> {
  id: string;
  subscriber: string;
  event: InboxEvent<'*', Data>;
  attempts: Attempt[];
  at: string;
}

export interface DeadLetterSelection {
  subscriber?: string;
  ids?: string[];
}

/** Where one subscriber stands in one task's events. */
export interface DeliveryProgress {
  subscriber: string;
  /** It is owed nothing up to this event. */
  doneSeq: number;
  /** The task's last event. */
  lastSeq: number;
  /** The failed attempts at the event after `doneSeq`. */
  attempts: Attempt[];
  /** The events that are dead letters. */
  deadSeqs: number[];
}
