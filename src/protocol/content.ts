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
import { base64Schema } from './schemas.js';
import { readTimestamp } from './timestamp.js';

/** Senders differ in alphabet, padding and line breaks. */
const standardBase64 = (text: string): string => Buffer.from(text, 'base64').toString('base64');

/** The spellings of a file's name and media type. Any of them may stand on the part or inside its `file`. */
const NAME_FIELDS = ['filename', 'fileName', 'name'];
const MEDIA_TYPE_FIELDS = ['mediaType', 'mimeType', 'mimetype', 'contentType'];

const wirePartSchema = wireObject({
  text: optionalText,
  raw: base64Schema.optional(),
  url: optionalText,
  data: z.unknown().optional(),
  file: wireObject({
    bytes: base64Schema.optional(),
    uri: optionalText,
    // The protobuf form of A2A 0.3.
    fileWithBytes: base64Schema.optional(),
    fileWithUri: optionalText,
  }).optional(),
  metadata: optionalMetadata,
});

function contentOf({ text, raw, url, data, file = {} }: z.output<typeof wirePartSchema>): Part | undefined {
  const link = url ?? (file.uri || file.fileWithUri || undefined);
  const bytes = raw ?? (link ? undefined : (file.bytes ?? file.fileWithBytes));
  if (text !== undefined) return { text };
  if (bytes !== undefined) return { raw: standardBase64(bytes) };
  if (link !== undefined) return { url: link };
  return data === undefined ? undefined : { data };
}

/** Senders that leave out empty values send an empty text as its kind alone. */
function isEmptyText(value: unknown): boolean {
  const { kind, type, metadata: _metadata, ...rest } = tidy(value) as Record<string, unknown>;
  return (kind ?? type) === 'text' && Object.keys(rest).length === 0;
}

function firstText(holders: unknown[], fields: string[]): string | undefined {
  for (const holder of holders) {
    for (const field of isObject(holder) ? fields : []) {
      const value = (holder as Record<string, unknown>)[field];
      if (typeof value === 'string' && value !== '') return value;
    }
  }
  return undefined;
}

/** A part that cannot be read is kept whole as data. Agents do not retry, so refusing it would lose the push. */
function readPart(value: unknown): Part {
  const wire = wirePartSchema.safeParse(value).data;
  const part = wire && (contentOf(wire) ?? (isEmptyText(value) ? { text: '' } : undefined));
  if (!wire || !part) return { data: value };
  const fields = tidy(value) as Record<string, unknown>;
  const holders = [fields, tidy(fields.file)];
  const isFile = part.raw !== undefined || part.url !== undefined;
  // On a part that is no file, "name" can mean anything.
  const filename = firstText(holders, isFile ? NAME_FIELDS : NAME_FIELDS.slice(0, -1));
  const mediaType = firstText(holders, MEDIA_TYPE_FIELDS);
  if (filename) part.filename = filename;
  if (mediaType) part.mediaType = mediaType;
  if (unlessEmpty(wire.metadata)) part.metadata = wire.metadata;
  return part;
}

const partsSchema = z
  .unknown()
  .transform((parts) => (Array.isArray(parts) ? parts : [parts]).map(readPart))
  .optional();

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
