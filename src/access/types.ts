import { z } from 'zod';
import { labelsSchema } from '../config/terms.js';
import { text, time, type Shape } from '../protocol/shape.js';
import { idSchema, nameSchema, periodSchema } from '../support/validate.js';
import { recordLabels, type Labels, type TaskRef } from '../tasks/records.js';

export const RIGHTS = ['read', 'send', 'reply', 'cancel', 'admin'] as const;
export type Right = (typeof RIGHTS)[number];

export interface KeyOptions {
  /** For people. The audit log shows it. */
  name: string;
  /** No right includes another. */
  can: Right[];
  /** Limits it to what has all of these labels. */
  labels?: Labels;
  /** Limits it to this task and its continuations. Such a key works from a browser on any origin. */
  task?: TaskRef;
  /** How long it lasts. Default: 15 minutes for a task's key, and for any other until it is revoked. */
  ttlMs?: number;
}

const rightSchema = z.enum(RIGHTS, `must be one of ${RIGHTS.join(', ')}`);

export const keyOptionsSchema = z.strictObject({
  name: z.string().trim().min(1, 'must not be empty').max(200),
  can: z.array(rightSchema).min(1, 'must have at least one right'),
  // A key with no labels would see everything, which its maker did not mean.
  labels: labelsSchema.refine((labels) => Object.keys(labels).length > 0, 'must not be empty').optional(),
  task: z.object({ agent: nameSchema, taskId: idSchema }).optional(),
  ttlMs: periodSchema.optional(),
});

const keyFields = {
  id: text,
  name: text,
  can: z.array(rightSchema),
  labels: recordLabels.optional(),
  task: z.object({ agent: text, taskId: text }).optional(),
  /** The id of the key that made it. */
  madeBy: text.optional(),
  createdAt: time,
  expiresAt: time.optional(),
};
export type KeyRecord = Shape<typeof keyFields>;
export const keySchema: z.ZodType<KeyRecord> = z.object(keyFields);
export const keyWithTokenSchema: z.ZodType<KeyRecord & { token: string }> = z.object({
  ...keyFields,
  token: text,
});

/** Who makes a call of the API. The root key has no id. */
export type Caller = Omit<KeyRecord, 'id' | 'createdAt'> & { id?: string };
export const callerSchema: z.ZodType<Caller> = z
  .object(keyFields)
  .partial({ id: true, createdAt: true }) as z.ZodType<Caller>;

const auditFields = {
  at: time,
  /** A key's name, or `root`, `library` or `command line`. */
  by: text,
  /** Present if `by` is a key's name. */
  keyId: text.optional(),
  /** The library's name for what was done, such as `agents.update`. */
  action: text,
  agent: text.optional(),
  taskId: text.optional(),
  /** What else it was done to: a name, an id or a label. */
  target: text.optional(),
  /** The names of the fields that were changed or given. */
  fields: z.array(text).optional(),
  /** The code of an error that the call ended with, after it may have had an effect. */
  error: text.optional(),
};
export type AuditEntry = Shape<typeof auditFields>;
export const auditEntrySchema: z.ZodType<AuditEntry> = z.object(auditFields);

export type Actor = Pick<AuditEntry, 'by' | 'keyId'>;
