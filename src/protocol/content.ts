import { z } from 'zod';
import { compact, isObject } from '../support/objects.js';
import {
  enumValue,
  optionalId,
  optionalMetadata,
  optionalText,
  optionalTexts,
  readRole,
  readState,
  tidy,
  unlessEmpty,
  wireObject,
} from './fields.js';
import type { Artifact, Message, Part, TaskState, TaskStatus } from './model.js';
import { readTimestamp } from './timestamp.js';

export const base64Schema = z.string().regex(/^[\w+/\s-]*[=\s]*$/, 'must be base64');

/** Senders differ in alphabet, padding and line breaks. */
const standardBase64 = (text: string): string => Buffer.from(text, 'base64').toString('base64');

/** Keeps a part of a kind that we do not know as data, rather than lose it. */
function withKnownContent(value: unknown): unknown {
  const part = tidy(value);
  if (!isObject(part)) return part;
  if (['text', 'raw', 'url', 'file', 'data'].some((field) => part[field] !== undefined)) return part;
  return (part.kind ?? part.type) === 'text' ? { ...part, text: '' } : { data: value };
}

const partSchema = z
  .preprocess(
    withKnownContent,
    z.object({
      text: optionalText,
      raw: base64Schema.optional(),
      url: optionalText,
      data: z.unknown().optional(),
      file: wireObject({
        bytes: base64Schema.optional(),
        uri: optionalText,
        name: optionalText,
        mimeType: optionalText,
      }).optional(),
      filename: optionalText,
      mediaType: optionalText,
      metadata: optionalMetadata,
    }),
  )
  .transform(({ text, raw, url, data, file, filename, mediaType, metadata }): Part => {
    const bytes = raw ?? (file && !file.uri ? (file.bytes ?? '') : undefined);
    const link = url ?? file?.uri;
    let part: Part;
    if (text !== undefined) part = { text };
    else if (bytes !== undefined) part = { raw: standardBase64(bytes) };
    else if (link !== undefined) part = { url: link };
    else part = { data };
    if (filename || file?.name) part.filename = filename || file?.name;
    if (mediaType || file?.mimeType) part.mediaType = mediaType || file?.mimeType;
    if (unlessEmpty(metadata)) part.metadata = metadata;
    return part;
  });

const partsSchema = z.array(partSchema).optional();

export const messageSchema: z.ZodType<Message> = wireObject({
  messageId: optionalId,
  role: enumValue,
  parts: partsSchema,
  taskId: optionalId,
  contextId: optionalId,
  referenceTaskIds: optionalTexts,
  extensions: optionalTexts,
  metadata: optionalMetadata,
}).transform((message) =>
  compact({
    messageId: message.messageId || undefined,
    role: readRole(message.role),
    parts: message.parts ?? [],
    taskId: message.taskId || undefined,
    contextId: message.contextId || undefined,
    referenceTaskIds: unlessEmpty(message.referenceTaskIds),
    extensions: unlessEmpty(message.extensions),
    metadata: unlessEmpty(message.metadata),
  }),
);

export const statusSchema: z.ZodType<{ state: TaskState; status: TaskStatus }> = wireObject({
  state: enumValue,
  message: messageSchema.optional(),
  timestamp: z.unknown().optional(),
}).transform(({ state, message, timestamp }) => ({
  state: readState(state),
  status: compact({ message, timestamp: readTimestamp(timestamp) }),
}));

/** An artifact with what A2A 0.1 put inside it: chunk flags, and an index in place of an id. */
export interface WireArtifact {
  artifact: Artifact;
  indexed: boolean;
  append?: boolean;
  lastChunk?: boolean;
}

export const artifactSchema: z.ZodType<WireArtifact> = wireObject({
  artifactId: optionalId,
  index: z.int().optional(),
  name: optionalText,
  description: optionalText,
  parts: partsSchema,
  extensions: optionalTexts,
  metadata: optionalMetadata,
  append: z.boolean().optional(),
  lastChunk: z.boolean().optional(),
}).transform((wire) => ({
  artifact: compact({
    artifactId: wire.artifactId || String(wire.index ?? 0),
    name: wire.name || undefined,
    description: wire.description || undefined,
    parts: wire.parts ?? [],
    extensions: unlessEmpty(wire.extensions),
    metadata: unlessEmpty(wire.metadata),
  }),
  indexed: !wire.artifactId,
  append: wire.append,
  lastChunk: wire.lastChunk,
}));

/** A snapshot's artifacts, one to an id. A2A 0.1 lists chunks one by one, and leaves every index at 0. */
export function mergeArtifacts(listed: WireArtifact[]): Artifact[] {
  const merged = new Map<string, Artifact>();
  const latest = new Map<string, Artifact>();
  for (const [position, { artifact, indexed, append }] of listed.entries()) {
    const earlier = latest.get(artifact.artifactId);
    if (earlier && append) {
      for (const part of artifact.parts) earlier.parts.push(part);
      continue;
    }
    latest.set(artifact.artifactId, artifact);
    if (earlier && indexed) artifact.artifactId += `-${position}`;
    merged.set(artifact.artifactId, artifact);
  }
  return [...merged.values()];
}
