import { z } from 'zod';
import { labelFilterSchema } from '../config/terms.js';
import { TASK_STATES } from '../protocol/model.js';
import { pageFields } from '../support/paging.js';
import { idSchema, nameSchema, timeSchema } from '../support/validate.js';
import { REQUEST_STATUSES, SOURCES, VERDICTS } from '../tasks/records.js';

export const contentSchema = z.strictObject({ content: z.boolean().optional() });

export const taskFilterSchema = contentSchema.extend({
  agent: nameSchema.optional(),
  state: z.enum(TASK_STATES).optional(),
  contextId: idSchema.optional(),
  open: z.boolean().optional(),
  blocked: z.literal(true).optional(),
  unreachable: z.literal(true).optional(),
  overdue: z.literal(true).optional(),
  lost: z.literal(true).optional(),
  waiting: z.literal(true).optional(),
  label: labelFilterSchema.optional(),
  since: timeSchema.optional(),
  until: timeSchema.optional(),
  search: idSchema.optional(),
  ...pageFields,
});

export const countFilterSchema = taskFilterSchema.pick({ agent: true, label: true });

export const eventOptionsSchema = contentSchema.extend(pageFields);

export const notificationFilterSchema = z.strictObject({
  agent: nameSchema.optional(),
  taskId: idSchema.optional(),
  verdict: z.enum(VERDICTS).optional(),
  source: z.enum([...SOURCES, 'all']).optional(),
  ...pageFields,
});

export const streamFilterSchema = contentSchema.extend({
  agent: nameSchema.optional(),
  taskId: idSchema.optional(),
  label: labelFilterSchema.optional(),
  cursor: pageFields.cursor,
});

export const taskStreamSchema = contentSchema.extend({ after: z.int().min(0).optional() });

export const requestFilterSchema = z.strictObject({
  status: z.enum(REQUEST_STATUSES).optional(),
  label: labelFilterSchema.optional(),
  ...pageFields,
});

export const UNANSWERED_STATUSES = ['queued', 'pending', 'unknown', 'failed'] as const;

export const unansweredFilterSchema = requestFilterSchema.extend({
  agent: nameSchema.optional(),
  status: z.enum(UNANSWERED_STATUSES).optional(),
  search: idSchema.optional(),
});

export const resultOptionsSchema = z.strictObject({ partial: z.boolean().optional() });
