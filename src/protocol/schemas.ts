import { z } from 'zod';
import { jsonBytes, MUST_BE_JSON } from './json.js';
import { count, text, time, type Shape } from './shape.js';

const isJson = (value: unknown): boolean => jsonBytes(value) < Infinity;

/** Only one piece of the pattern can take any given space. Otherwise a long run of spaces would take hours to refuse. */
export const base64Schema = z.string().regex(/^[\w+/\s-]*(=[=\s]*)?$/, 'must be base64');

export type Metadata = Record<string, unknown>;
export const metadataSchema: z.ZodType<Metadata> = z.record(text, z.unknown()).refine(isJson, MUST_BE_JSON);

const storedFields = {
  size: count,
  /** In hex. A result's file that is joined from chunks has none. */
  sha256: text.optional(),
  /** Its first bytes show that it is a file of its own, and no chunk of the part before it. */
  beginsFile: z.literal(true).optional(),
};
const storedSchema: z.ZodType<Shape<typeof storedFields>> = z.object(storedFields);

const partFields = {
  text: text.optional(),
  /** A file's bytes in base64. */
  raw: base64Schema.optional(),
  /** Where a file is. The inbox fetches it only if its agent's `fileOrigins` lists the origin. */
  url: text.min(1).optional(),
  /** The inbox holds this file's bytes, which `tasks.file` gives. It stands in place of `raw`, or beside a copied `url`. */
  stored: storedSchema.optional(),
  /** Any JSON value, null included. */
  data: z.unknown().refine(isJson, MUST_BE_JSON).optional(),
  filename: text.optional(),
  mediaType: text.optional(),
  metadata: metadataSchema.optional(),
};

/** A piece of content in the JSON form of A2A 1.0. It has exactly one of `text`, `raw`, `url` and `data`, or is `stored`. */
export type Part = Shape<typeof partFields>;
export const partSchema: z.ZodType<Part> = z
  .strictObject(partFields)
  .refine(
    (given) =>
      [given.text, given.raw, given.url ?? given.stored, given.data].filter((each) => each !== undefined)
        .length === 1,
    'must have exactly one of text, raw, url and data',
  );

export const sendablePartSchema = partSchema.refine(
  ({ stored }) => stored === undefined,
  'is a stored file, which no agent can read; send the bytes from tasks.file as raw',
);

const messageFields = {
  /** Agents on A2A 0.1 send none. */
  messageId: text.optional(),
  role: z.enum(['user', 'agent']),
  parts: z.array(partSchema),
  taskId: text.optional(),
  contextId: text.optional(),
  referenceTaskIds: z.array(text).optional(),
  extensions: z.array(text).optional(),
  metadata: metadataSchema.optional(),
};

export type Message = Shape<typeof messageFields>;
export const messageSchema: z.ZodType<Message> = z.object(messageFields);

const artifactFields = {
  artifactId: text,
  name: text.optional(),
  description: text.optional(),
  parts: z.array(partSchema),
  extensions: z.array(text).optional(),
  metadata: metadataSchema.optional(),
};

export type Artifact = Shape<typeof artifactFields>;
export const artifactSchema: z.ZodType<Artifact> = z.object(artifactFields);

const statusFields = {
  message: messageSchema.optional(),
  /** By the agent's clock, in UTC, with the precision that the agent sent. */
  timestamp: time.optional(),
};

export type TaskStatus = Shape<typeof statusFields>;
export const statusSchema: z.ZodType<TaskStatus> = z.object(statusFields);
