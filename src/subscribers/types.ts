import type { QueueState } from '../agents/types.js';
import type { Nullable } from '../config/agent.js';
import type { RetryOptions } from '../config/options.js';
import type { Attempt } from '../redis/stores/deliveries/dead-letters.js';
import type { EventPattern, InboxEvent } from '../tasks/events.js';
import type { Labels } from '../tasks/records.js';

interface CommonOptions {
  retry?: RetryOptions;
  /** Only the events of these agents. */
  agents?: string[];
  /** Only the events that have all of these labels. */
  labels?: Labels;
  /** Where a new subscriber begins: `now` (the default), `start`, or a time. It counts only at the first registration. */
  from?: 'now' | 'start' | (string & {}) | Date;
}

export interface SubscribeOptions extends CommonOptions {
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

export interface SubscriberConfig extends CommonOptions {
  url: string;
  /** Default: all. */
  events?: EventPattern[];
  /** Go with each callback. Encrypted at rest, and never read back. */
  headers?: Record<string, string>;
}

/** The fields to change; `null` clears one. Within `retry`, `labels` and `headers`, the same holds again. */
export interface SubscriberChanges extends Nullable<Pick<SubscriberConfig, 'events' | 'agents'>> {
  url?: string;
  retry?: Nullable<RetryOptions> | null;
  labels?: Record<string, string | null> | null;
  headers?: Record<string, string | null> | null;
}

export interface ReplayOptions {
  /** The events whose `at` is at or after this time. */
  since: string | Date;
  /** And before this one. Default: now. */
  until?: string | Date;
  /** These narrow what the subscriber wants anyway. */
  events?: EventPattern[];
  agent?: string;
  /** `key:value`. With several, an event must have them all. */
  label?: string | string[];
  /** Only counts. */
  dryRun?: boolean;
}

export interface SubscriberRecord {
  name: string;
  kind: 'handlers' | 'http';
  url?: string;
  events: EventPattern[];
  agents?: string[];
  labels?: Labels;
  /** Of an HTTP subscriber's `headers`. */
  headerNames?: string[];
  retry: Required<RetryOptions>;
  paused: boolean;
  /** `failing`: its last attempt failed. `absent`: no running process takes its events. */
  health: 'ok' | 'failing' | 'absent';
  lastError?: { message: string; at: string };
  /** While it is failing: when it is next tried. */
  nextTryAt?: string;
  /** Only while the endpoint's breaker is open: why its events wait. */
  queue?: QueueState;
  /** Until when callbacks also carry the signature of the secret before the last rotation. */
  overlapUntil?: string;
  /** How many replays are still looking for events. Those that they have found are in the backlog. */
  replays: number;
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

/** `earlier`: from before the subscriber's time. `unrecorded`: from before the upgrade to a version that keeps this record. */
export const OUTCOMES = [
  'delivered',
  'unwanted',
  'earlier',
  'owed',
  'dead',
  'discarded',
  'unrecorded',
] as const;

/** What became of one event for one subscriber. */
export interface EventOutcome {
  seq: number;
  outcome: (typeof OUTCOMES)[number];
  /** When it was delivered, became a dead letter or was discarded, to the second. */
  at?: string;
}

/** Where one subscriber stands in one task's events. */
export interface DeliveryProgress {
  subscriber: string;
  /** One for each of the task's events. */
  outcomes: EventOutcome[];
  /** It has no new event to get up to this one. That does not say that it got them. */
  doneSeq: number;
  /** The task's last event. */
  lastSeq: number;
  /** The failed attempts at the event after `doneSeq`. */
  attempts: Attempt[];
  /** When the next is due. */
  nextTryAt?: string;
  /** The events that are dead letters. */
  deadSeqs: number[];
}

/** One task in which a subscriber has events to get. */
export interface BacklogEntry {
  agent: string;
  /** Absent for events that have no task. */
  taskId?: string;
  isReplay: boolean;
  /** The failed attempts at its next event, and when another is due. */
  attempts: Attempt[];
  nextTryAt?: string;
}
