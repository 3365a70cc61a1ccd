import type { Part as SdkPart } from '@a2a-js/sdk';
import { z } from 'zod';
import { extensionsSchema, headersSchema } from '../config/agent.js';
import { termsFields, type TaskTerms } from '../config/terms.js';
import { metadataSchema, sendablePartSchema, type Metadata, type Part } from '../protocol/schemas.js';
import { fromSdkPart } from '../protocol/sdk-objects.js';
import { idSchema } from '../support/validate.js';

export interface TaskOptions<Data = unknown> extends TaskTerms<Data> {
  /** This task's own credentials, over the agent's, for all calls about it. Encrypted, and never read back. */
  headers?: Record<string, string>;
}

export interface SendOptions<Data = unknown> extends TaskOptions<Data> {
  /** Sending an id again returns the first outcome and sends nothing, unless that outcome was `failed`. */
  messageId?: string;
  /** Continues a context that the agent began. */
  contextId?: string;
  referenceTaskIds?: string[];
  /** The message's metadata. Unlike `data`, this goes to the agent. */
  metadata?: Metadata;
  /** The metadata of the request around the message. */
  requestMetadata?: Metadata;
  /** The media types that you can take. */
  acceptedOutputModes?: string[];
  /** The URIs of the extensions that the message uses. Every later call about the task names them too. */
  extensions?: string[];
  /** Sends a `messageId` again although its request is `unknown`. The agent may then get it twice. */
  force?: boolean;
  /** Stores the message and returns at once. Workers send it, oldest first, within the agent's limits. */
  queue?: boolean;
  /** The W3C trace to go on with. Default: that of the active span, if you run an OpenTelemetry SDK. */
  traceparent?: string;
}

export interface ReplyOptions<Data = unknown> extends Omit<SendOptions<Data>, 'queue'> {
  /** The id of the question's event. By default, the question that the event or record shows, or else the task's only one. */
  inReplyTo?: string;
  /** Sends although an earlier reply to this question has the status `unknown`. The agent may then get both. */
  force?: boolean;
}

/** Text, or parts in the JSON form of A2A 1.0 or as the official SDK has them. */
export type Content = string | (Part | SdkPart)[];

/** A reply's content, or a decision, which goes in the form that the agent takes. */
export type ReplyContent = Content | { approve: boolean };

export const partsSchema = z
  .array(z.preprocess(fromSdkPart, sendablePartSchema))
  .min(1, 'must have at least one part');
export const textSchema = z.string().min(1, 'must not be empty');

export const decisionSchema = z.strictObject({ approve: z.boolean() });

export const taskOptionsSchema = z.strictObject({ ...termsFields, headers: headersSchema.optional() });

export const sendOptionsSchema = taskOptionsSchema.extend({
  messageId: idSchema.optional(),
  contextId: idSchema.optional(),
  referenceTaskIds: z.array(idSchema).max(100).optional(),
  metadata: metadataSchema.optional(),
  requestMetadata: metadataSchema.optional(),
  acceptedOutputModes: z.array(z.string().min(1).max(256)).max(100).optional(),
  extensions: extensionsSchema.optional(),
  force: z.boolean().optional(),
  queue: z.boolean().optional(),
  traceparent: z.string().optional(),
});

export const replyOptionsSchema = sendOptionsSchema.omit({ queue: true }).extend({
  inReplyTo: idSchema.optional(),
});
