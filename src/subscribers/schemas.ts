import { z } from 'zod';
import { pageFields } from '../support/paging.js';
import { httpUrlSchema, idSchema, nameSchema, timeoutSchema } from '../support/validate.js';
import { EVENT_PATTERNS } from '../tasks/events.js';

const retrySchema = z.strictObject({
  attempts: z.int().min(1).max(1000).optional(),
  delayMs: z.int().min(0).max(86_400_000).optional(),
});

export const patternSchema = z.enum(
  EVENT_PATTERNS,
  `is not an event type or pattern; they are ${EVENT_PATTERNS.join(', ')}`,
);

export const subscribeOptionsSchema = z.strictObject({
  retry: retrySchema.optional(),
  concurrency: z.int().min(1).max(10_000).optional(),
  timeoutMs: timeoutSchema.optional(),
});

export const subscriberConfigSchema = z.strictObject({
  url: httpUrlSchema,
  events: z.array(patternSchema).min(1).optional(),
  retry: retrySchema.optional(),
});

export const selectionSchema = z.strictObject({
  subscriber: nameSchema.optional(),
  ids: z.array(idSchema).max(1000).optional(),
});

export const deadLetterFilterSchema = selectionSchema.extend({
  content: z.boolean().optional(),
  ...pageFields,
});
