import { z } from 'zod';
import { jsonBytes, MUST_BE_JSON } from '../protocol/json.js';
import type { Labels } from '../tasks/records.js';
import { deadlineFields, type Deadlines } from './agent.js';

/** What you attach to a task. */
export interface TaskTerms<Data = unknown> extends Deadlines {
  /** Your own JSON, up to 64 KiB. It comes back on the task and on each event, and never goes to the agent. */
  data?: Data;
  /** Like `data`, but tasks can be listed, counted and erased by them. Up to 20. */
  labels?: Labels;
}

const MAX_DATA_BYTES = 65_536;
const MAX_LABELS = 20;

export const labelsSchema = z
  .record(
    z.string().regex(/^[^:]{1,64}$/, 'a label key must be 1 to 64 characters, without ":"'),
    z.string().max(256),
  )
  .refine((labels) => Object.keys(labels).length <= MAX_LABELS, `must be at most ${MAX_LABELS} labels`);

/** One `key:value` or several, of which all must match. */
export const labelFilterSchema = z.preprocess(
  (label) => [label].flat(),
  z.array(z.string().regex(/^[^:]+:/, 'must be key:value')).max(MAX_LABELS),
);

export const termsFields = {
  data: z
    .unknown()
    .refine(
      (data) => jsonBytes(data) <= MAX_DATA_BYTES,
      `${MUST_BE_JSON}, and at most ${MAX_DATA_BYTES} bytes`,
    )
    .optional(),
  labels: labelsSchema.optional(),
  ...deadlineFields,
};
