import { z } from 'zod';
import { agentConfigSchema, oauth2Schema, type AgentConfig, type OAuth2Config } from '../config/agent.js';
import { termsFields, type TaskTerms } from '../config/terms.js';
import { text, time, type Shape } from '../protocol/shape.js';
import { agentStatsSchema } from '../tasks/records.js';
import type { PushNotificationConfig } from './push-config.js';

const queueStateFields = {
  waitingFor: z.enum(['limit', 'held', 'retry-after', 'unreachable', 'refusals']).optional(),
  since: time.optional(),
  message: text.optional(),
};

/** Why queued work waits. Empty while nothing does. */
export type QueueState = Shape<typeof queueStateFields>;
export const queueStateSchema: z.ZodType<QueueState> = z.object(queueStateFields);

const agentFields = {
  name: text,
  oauth2: oauth2Schema.omit({ clientSecret: true }).optional() as z.ZodOptional<
    z.ZodType<Omit<OAuth2Config, 'clientSecret'>>
  >,
  headerNames: z.array(text),
  queue: queueStateSchema,
  stats: agentStatsSchema,
  createdAt: time,
  updatedAt: time,
};

export interface AgentRecord extends Omit<AgentConfig, 'headers' | 'oauth2'>, Shape<typeof agentFields> {}
export const agentSchema: z.ZodType<AgentRecord> = z.object({
  ...agentConfigSchema.omit({ headers: true }).shape,
  ...agentFields,
});

export interface WebhookOptions<Data = unknown> extends TaskTerms<Data> {
  /** Default `task`. */
  scope?: 'task' | 'agent';
  /** For people, to tell webhooks apart. */
  name?: string;
  /** A token that the sender has made, in place of a new one. At least 16 characters. */
  token?: string;
  /** For a sender that takes no token: its pushes must pass the agent's `jwt`, or your `verify` function. */
  verifyBy?: 'jwt' | 'hook';
}

const webhookFields = {
  id: text,
  name: text.optional(),
  /** The request that it was made for, if a send made it. */
  messageId: text.optional(),
  /** Until when the token before the last rotation stays valid. */
  overlapUntil: time.optional(),
  agent: text,
  /** `task`: it binds to the first task that it hears of. `agent`: it takes any task. */
  scope: z.enum(['task', 'agent']),
  verifyBy: z.enum(['jwt', 'hook']).optional(),
  url: text,
  taskId: text.optional(),
  createdAt: time,
};

/** Its tasks get its `data`, `labels` and deadlines from their first event. */
export interface WebhookRecord extends TaskTerms, Shape<typeof webhookFields> {}
export const webhookSchema: z.ZodType<WebhookRecord> = z.object({ ...webhookFields, ...termsFields });

const pushConfig = z.object({ id: text, url: text, token: text.exactOptional() });

const credentialsFields = {
  /** Empty for a webhook with `verifyBy`. */
  token: text,
  /** To give to an agent on A2A 1.0. */
  pushNotificationConfig: pushConfig.extend({
    authentication: z.object({ scheme: text, credentials: text.optional() }).optional(),
  }) as z.ZodType as z.ZodType<PushNotificationConfig>,
  /** The same for A2A 0.3 and older. Strict SDKs refuse the other's form. */
  legacyPushNotificationConfig: pushConfig.extend({
    authentication: z.object({ schemes: z.array(text), credentials: text.exactOptional() }).exactOptional(),
  }),
};

/** A webhook with its token, which is shown this once. */
export interface WebhookCredentials extends WebhookRecord, Shape<typeof credentialsFields> {}
export const webhookCredentialsSchema: z.ZodType<WebhookCredentials> = z.object({
  ...webhookFields,
  ...termsFields,
  ...credentialsFields,
});
