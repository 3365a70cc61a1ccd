import { z } from 'zod';
import { changesTo, headersSchema } from '../config/agent.js';
import { labelFilterSchema, labelsSchema } from '../config/terms.js';
import { pageFields } from '../support/paging.js';
import { httpUrlSchema, idSchema, nameSchema, timeoutSchema, timeSchema } from '../support/validate.js';
import { EVENT_PATTERNS } from '../tasks/events.js';
import type { SubscriberChanges } from './types.js';

const RESERVED_HEADERS =
  /^(webhook-(id|timestamp|signature)|content-(type|length|encoding)|transfer-encoding|connection|keep-alive|upgrade|expect)$/i;

const retrySchema = z.strictObject({
  attempts: z.int().min(1).max(1000).optional(),
  delayMs: z.int().min(0).max(86_400_000).optional(),
});

export const patternSchema = z.enum(
  EVENT_PATTERNS,
  `is not an event type or pattern; they are ${EVENT_PATTERNS.join(', ')}`,
);

const commonFields = {
  retry: retrySchema.optional(),
  agents: z.array(nameSchema).min(1).max(1000).optional(),
  labels: labelsSchema.optional(),
  from: z
    .union(
      [z.enum(['now', 'start']), timeSchema],
      'must be now, start, or a time such as 2026-01-31T09:00:00Z',
    )
    .optional(),
};

export const subscribeOptionsSchema = z.strictObject({
  ...commonFields,
  concurrency: z.int().min(1).max(10_000).optional(),
  timeoutMs: timeoutSchema.optional(),
});

export const subscriberConfigSchema = z.strictObject({
  url: httpUrlSchema,
  events: z.array(patternSchema).min(1).optional(),
  headers: headersSchema
    .refine(
      (headers) => !Object.keys(headers).some((name) => RESERVED_HEADERS.test(name)),
      'must not set what the inbox or HTTP itself does, such as Webhook-Id or Content-Length',
    )
    .optional(),
  ...commonFields,
});

export const subscriberChangesSchema = changesTo(
  subscriberConfigSchema.omit({ from: true }),
) as z.ZodType<SubscriberChanges>;

export const eventReplaySchema = z.strictObject({
  since: timeSchema,
  until: timeSchema.optional(),
  events: z.array(patternSchema).min(1).optional(),
  agent: nameSchema.optional(),
  label: labelFilterSchema.optional(),
  dryRun: z.boolean().optional(),
});

export const selectionSchema = z.strictObject({
  subscriber: nameSchema.optional(),
  ids: z.array(idSchema).max(1000).optional(),
});

export const deadLetterFilterSchema = selectionSchema.extend({
  content: z.boolean().optional(),
  ...pageFields,
});
