import type { RetryOptions } from '../config/options.js';
import type { Attempt } from '../redis/stores/deliveries/dead-letters.js';
import type { EventPattern, InboxEvent } from '../tasks/events.js';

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
