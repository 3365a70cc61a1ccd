import { z } from 'zod';
import { httpUrlSchema, isLoopback, periodSchema } from '../support/validate.js';

export interface JwtConfig {
  /** HTTPS, except on loopback. Keys come from here alone. */
  jwksUrl: string;
  issuer?: string;
  /** Without one, the agent's JWTs for its other customers would pass, so the webhook's token is needed too. */
  audience?: string;
  /** Accepts a JWT alone even with no `audience`, for A2A 0.1 agents that send no token. */
  withoutToken?: boolean;
}

export interface Deadlines {
  /** How long the agent may work in one turn before `task.overdue`. Off by default. */
  deadlineMs?: number;
  /** How long a question may wait for its answer before `task.overdue`. Off by default. */
  inputDeadlineMs?: number;
}

export interface AgentConfig extends Deadlines {
  /** The agent's base URL, or its card's. Without one the inbox only listens: it cannot send, confirm or poll. */
  url?: string;
  /** Credentials for the agent. Encrypted at rest, never read back, and sent only to the origin of `url`. */
  headers?: Record<string, string>;
  /** Requires a JWT on each push. */
  jwt?: JwtConfig;
  /** The silence after which a task is polled. Default 60 s, or 2 s for a task without push. */
  pollAfterMs?: number;
  /** For each worker process. Default 100. */
  maxPollsPerSecond?: number;
}

export const deadlineFields = {
  deadlineMs: periodSchema.optional(),
  inputDeadlineMs: periodSchema.optional(),
};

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
