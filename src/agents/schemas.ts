import { z } from 'zod';
import { base64Schema } from '../protocol/content.js';
import { isTooDeep, MAX_DEPTH } from '../protocol/json.js';
import { pageFields } from '../support/paging.js';
import { httpUrlSchema, idSchema, isLoopback, periodSchema } from '../support/validate.js';
import { REQUEST_STATUSES } from '../tasks/records.js';
import type { AgentConfig } from './types.js';

const MAX_DATA_BYTES = 65_536;
const MAX_LABELS = 20;

const deadlineFields = { deadlineMs: periodSchema.optional(), inputDeadlineMs: periodSchema.optional() };

export const agentConfigSchema = z.strictObject({
  url: httpUrlSchema.optional(),
  headers: z
    .record(
      z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, 'is not a valid header name'),
      z
        .string()
        .trim()
        .max(8192)
        .regex(/^[\t -~]*$/, 'must be printable ASCII on one line'),
    )
    .optional(),
  jwt: z
    .strictObject({
      jwksUrl: httpUrlSchema.refine(
        (url) => /^https:/i.test(url) || isLoopback(url),
        'must be HTTPS, except on loopback',
      ),
      issuer: z.string().min(1).optional(),
      audience: z.string().min(1).optional(),
      withoutToken: z.boolean().optional(),
    })
    .optional(),
  pollAfterMs: periodSchema.optional(),
  maxPollsPerSecond: z.number().positive().max(10_000).optional(),
  ...deadlineFields,
}) satisfies z.ZodType<AgentConfig>;

export const webhookOptionsSchema = z.strictObject({ scope: z.enum(['task', 'agent']).optional() });

export const rotateOptionsSchema = z.strictObject({
  overlapMs: z.int().min(0).max(31_536_000_000).optional(),
});

export const requestFilterSchema = z.strictObject({
  status: z.enum(REQUEST_STATUSES).optional(),
  ...pageFields,
});

function jsonBytes(value: unknown): number {
  try {
    return isTooDeep(value) ? Infinity : Buffer.byteLength(JSON.stringify(value));
  } catch {
    // A cycle or a BigInt. The schema reports it.
    return Infinity;
  }
}

const isJson = (value: unknown): boolean => jsonBytes(value) < Infinity;
const MUST_BE_JSON = `must be JSON, nested at most ${MAX_DEPTH} deep`;

const metadataSchema = z.record(z.string(), z.unknown()).refine(isJson, MUST_BE_JSON);

export const partSchema = z
  .strictObject({
    text: z.string().optional(),
    raw: base64Schema.optional(),
    url: z.string().min(1).optional(),
    data: z.unknown().refine(isJson, MUST_BE_JSON).optional(),
    filename: z.string().optional(),
    mediaType: z.string().optional(),
    metadata: metadataSchema.optional(),
  })
  .refine(
    ({ text, raw, url, data }) =>
      [text, raw, url, data].filter((content) => content !== undefined).length === 1,
    'must have exactly one of text, raw, url and data',
  );

export const partsSchema = z.array(partSchema).min(1, 'must have at least one part');
export const textSchema = z.string().min(1, 'must not be empty');

export const taskOptionsSchema = z.strictObject({
  data: z
    .unknown()
    .refine(
      (data) => jsonBytes(data) <= MAX_DATA_BYTES,
      `${MUST_BE_JSON}, and at most ${MAX_DATA_BYTES} bytes`,
    )
    .optional(),
  labels: z
    .record(
      z.string().regex(/^[^:]{1,64}$/, 'a label key must be 1 to 64 characters, without ":"'),
      z.string().max(256),
    )
    .refine((labels) => Object.keys(labels).length <= MAX_LABELS, `must be at most ${MAX_LABELS} labels`)
    .optional(),
  ...deadlineFields,
});

export const sendOptionsSchema = taskOptionsSchema.extend({
  messageId: idSchema.optional(),
  contextId: idSchema.optional(),
  referenceTaskIds: z.array(idSchema).max(100).optional(),
  metadata: metadataSchema.optional(),
});

export const replyOptionsSchema = sendOptionsSchema.extend({
  inReplyTo: idSchema.optional(),
  force: z.boolean().optional(),
});
