import { z } from 'zod';
import { queueStateSchema } from '../agents/types.js';
import type { Nullable } from '../config/agent.js';
import type { RetryOptions } from '../config/options.js';
import { count, text, time, type Shape } from '../protocol/shape.js';
import {
  attemptSchema,
  EVENT_PATTERNS,
  eventSchema,
  type EventPattern,
  type InboxEvent,
} from '../tasks/events.js';
import { recordLabels, type Labels } from '../tasks/records.js';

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

/** The fields to change; `null` clears one. Within `retry`, `labels` and `headers`, `null` clears one entry. */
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

const subscriberFields = {
  name: text,
  kind: z.enum(['handlers', 'http']),
  url: text.optional(),
  events: z.array(z.enum(EVENT_PATTERNS)),
  agents: z.array(text).optional(),
  labels: recordLabels.optional(),
  /** Of an HTTP subscriber's `headers`. */
  headerNames: z.array(text).optional(),
  retry: z.object({ attempts: count, delayMs: count }) as z.ZodType<Required<RetryOptions>>,
  paused: z.boolean(),
  /** `failing`: its last attempt failed. `absent`: no running process takes its events. */
  health: z.enum(['ok', 'failing', 'absent']),
  lastError: z.object({ message: text, at: time }).optional(),
  /** While it is failing: when it is next tried. */
  nextTryAt: time.optional(),
  /** Only while the endpoint's breaker is open: why its events wait. */
  queue: queueStateSchema.optional(),
  /** Until when callbacks also carry the signature of the secret before the last rotation. */
  overlapUntil: time.optional(),
  /** How many replays are still looking for events. Those that they have found are in the backlog. */
  replays: count,
  /** Events that it has yet to get. */
  backlog: count,
  deadLetters: count,
  createdAt: time,
};

export type SubscriberRecord = Shape<typeof subscriberFields>;
export const subscriberSchema: z.ZodType<SubscriberRecord> = z.object(subscriberFields);
export const subscriberWithSecretSchema = z.object({ ...subscriberFields, secret: text });

const deadLetterFields = {
  id: text,
  subscriber: text,
  event: eventSchema,
  attempts: z.array(attemptSchema),
  at: time,
};

export interface DeadLetter<Data = unknown> extends Shape<typeof deadLetterFields> {
  event: InboxEvent<'*', Data>;
}
export const deadLetterSchema = z.object(deadLetterFields);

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

const eventOutcomeFields = {
  seq: count,
  outcome: z.enum(OUTCOMES),
  /** When it was delivered, became a dead letter or was discarded, to the second. */
  at: time.optional(),
};

/** What became of one event for one subscriber. */
export type EventOutcome = Shape<typeof eventOutcomeFields>;
const eventOutcome: z.ZodType<EventOutcome> = z.object(eventOutcomeFields);

const deliveryProgressFields = {
  subscriber: text,
  /** One for each of the task's events. */
  outcomes: z.array(eventOutcome),
  /** It has no new event to get up to this one. That does not say that it got them. */
  doneSeq: count,
  /** The task's last event. */
  lastSeq: count,
  /** The failed attempts at the event after `doneSeq`. */
  attempts: z.array(attemptSchema),
  /** When the next is due. */
  nextTryAt: time.optional(),
  /** The events that are dead letters. */
  deadSeqs: z.array(count),
};

/** Where one subscriber stands in one task's events. */
export type DeliveryProgress = Shape<typeof deliveryProgressFields>;
export const deliveryProgressSchema: z.ZodType<DeliveryProgress> = z.object(deliveryProgressFields);

const backlogEntryFields = {
  agent: text,
  /** Absent for events that have no task. */
  taskId: text.optional(),
  isReplay: z.boolean(),
  /** The failed attempts at its next event, and when another is due. */
  attempts: z.array(attemptSchema),
  nextTryAt: time.optional(),
};

/** One task in which a subscriber has events to get. */
export type BacklogEntry = Shape<typeof backlogEntryFields>;
export const backlogEntrySchema: z.ZodType<BacklogEntry> = z.object(backlogEntryFields);
