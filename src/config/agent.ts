import { z } from 'zod';
import { httpUrlSchema, idSchema, isLoopback, periodSchema } from '../support/validate.js';

export interface JwtConfig {
  /** HTTPS, except on loopback. Keys come from here alone. */
  jwksUrl: string;
  issuer?: string;
  /** Without one, the agent's JWTs for its other customers would pass, so the webhook's token is needed too. */
  audience?: string;
  /** Accepts a JWT alone even with no `audience`, for A2A 0.1 agents that send no token. */
  withoutToken?: boolean;
  /** The JWT's audience is each webhook's own URL, as kagent has it. The agent is then offered no token. */
  audienceIsWebhook?: boolean;
}

export interface Deadlines {
  /** How long the agent may work in one turn before `task.overdue`. Off by default. */
  deadlineMs?: number;
  /** How long a question may wait for its answer before `task.overdue`. Off by default. */
  inputDeadlineMs?: number;
}

export interface Endpoint {
  url: string;
  /** Default `JSONRPC`. */
  binding?: 'JSONRPC' | 'HTTP+JSON';
  /** By default 1.0 is tried, and then 0.3. */
  version?: '1.0' | '0.3';
  /** For an agent on A2A 1.0 that serves several tenants. It goes with every call. */
  tenant?: string;
}

/** OAuth 2.0 client credentials. Tokens are cached, and renewed before they expire and once after a 401 or a 403. */
export interface OAuth2Config {
  tokenUrl: string;
  clientId: string;
  /** Encrypted at rest, and never read back. */
  clientSecret: string;
  scopes?: string[];
  audience?: string;
  /** More fields for the token request, such as `resource`. They are read back, so they are not for secrets. */
  params?: Record<string, string>;
}

export interface AgentConfig extends Deadlines {
  /** The agent's base URL, or its card's. With neither this nor `endpoint`, the inbox only listens. */
  url?: string;
  /** Calls go here, whatever the card says. No card is needed. */
  endpoint?: Endpoint;
  oauth2?: OAuth2Config;
  /** The URIs of the extensions that every call to the agent names. */
  extensions?: string[];
  /** The origins, such as `https://files.example.com`, from which the linked files of its results are copied. */
  fileOrigins?: string[];
  /** How tasks are followed. Default `auto`: by pushes once one has arrived, and until then by a stream or polls too. */
  updates?: 'auto' | 'push' | 'stream' | 'poll';
  /** Queued sends wait while the agent has this many open tasks, over all processes. */
  maxOpenTasks?: number;
  /** For queued sends, over all processes. */
  maxSendsPerSecond?: number;
  /** A reply past this many in one task throws `too_many_turns`. Off by default. */
  maxTurns?: number;
  /** Credentials for the agent. Encrypted at rest, never read back, and sent only to the origin of `url` or `endpoint`. */
  headers?: Record<string, string>;
  /** Requires a JWT on each push. */
  jwt?: JwtConfig;
  /** The id of an agent-scoped webhook. Every send offers its URL, with no token, in place of a new one. */
  pushTo?: string;
  /** The silence after which a task is polled. By default that depends on how the task is followed. */
  pollAfterMs?: number;
  /** For each worker process. By default polls keep to 100, and results are confirmed as fast as the agent answers. */
  maxPollsPerSecond?: number;
}

export const deadlineFields = {
  deadlineMs: periodSchema.optional(),
  inputDeadlineMs: periodSchema.optional(),
};

export type Nullable<T> = { [Field in keyof T]?: T[Field] | null };

/** The fields to change; `null` clears one. Within `headers`, `oauth2`, `endpoint` and `jwt`, `null` clears one entry. */
export type AgentChanges = Nullable<Omit<AgentConfig, 'headers' | 'oauth2' | 'endpoint' | 'jwt'>> & {
  [Field in 'headers' | 'endpoint' | 'jwt']?: Nullable<NonNullable<AgentConfig[Field]>> | null;
} & { oauth2?: Nullable<Omit<OAuth2Config, 'params'> & { params: Record<string, string | null> }> | null };

export const headersSchema = z.record(
  z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, 'is not a valid header name'),
  z
    .string()
    .trim()
    .max(8192)
    .regex(/^[\t -~]*$/, 'must be printable ASCII on one line'),
);

export const extensionsSchema = z
  .array(z.string().regex(/^[!-+\--~]{1,2048}$/, 'must be a URI without a comma'))
  .max(20);

const ORIGIN = 'must be an origin, such as https://files.example.com, with no path and no wildcard';

const originSchema = z
  .string()
  .refine((url) => /^https?:\/\/[^/\\?#@*]+\/?$/i.test(url) && URL.canParse(url), ORIGIN)
  .overwrite((url) => URL.parse(url)?.origin ?? url);

export const oauth2Schema = z.strictObject({
  tokenUrl: httpUrlSchema,
  clientId: z.string().trim().min(1).max(2048),
  clientSecret: z.string().trim().min(1).max(8192),
  scopes: z.array(z.string().min(1)).max(100).optional(),
  audience: z.string().min(1).optional(),
  params: z
    .record(z.string().min(1).max(256), z.string().max(8192))
    .refine((params) => !('client_secret' in params), 'must not hold the secret; give that as clientSecret')
    .optional(),
});

export const agentConfigSchema = z.strictObject({
  url: httpUrlSchema.optional(),
  endpoint: z
    .strictObject({
      url: httpUrlSchema,
      binding: z.enum(['JSONRPC', 'HTTP+JSON']).optional(),
      version: z.enum(['1.0', '0.3']).optional(),
      tenant: z.string().min(1).max(256).optional(),
    })
    .optional(),
  headers: headersSchema.optional(),
  oauth2: oauth2Schema.optional(),
  extensions: extensionsSchema.optional(),
  fileOrigins: z.array(originSchema).max(100).optional(),
  updates: z.enum(['auto', 'push', 'stream', 'poll']).optional(),
  maxOpenTasks: z.int().min(1).max(1_000_000).optional(),
  maxSendsPerSecond: z.number().positive().max(10_000).optional(),
  maxTurns: z.int().min(0).max(1_000_000).optional(),
  jwt: z
    .strictObject({
      jwksUrl: httpUrlSchema.refine(
        (url) => /^https:/i.test(url) || isLoopback(url),
        'must be HTTPS, except on loopback',
      ),
      issuer: z.string().min(1).optional(),
      audience: z.string().min(1).optional(),
      withoutToken: z.boolean().optional(),
      audienceIsWebhook: z.boolean().optional(),
    })
    .refine(
      ({ audience, audienceIsWebhook }) => audience === undefined || !audienceIsWebhook,
      'must not have both audience and audienceIsWebhook',
    )
    .optional(),
  pushTo: idSchema.optional(),
  pollAfterMs: periodSchema.optional(),
  maxPollsPerSecond: z.number().positive().max(10_000).optional(),
  ...deadlineFields,
}) satisfies z.ZodType<AgentConfig>;

/** The schema of a merge patch to what `schema` describes. */
export function changesTo(schema: z.ZodType): z.ZodType {
  const inner = schema instanceof z.ZodOptional ? (schema.unwrap() as z.ZodType) : schema;
  if (inner instanceof z.ZodRecord) return z.record(z.string(), z.string().nullable());
  if (!(inner instanceof z.ZodObject)) return inner;
  return z.strictObject(
    Object.fromEntries(
      Object.entries(inner.shape).map(([name, field]) => [name, changesTo(field).nullish()]),
    ),
  );
}

export const agentChangesSchema = changesTo(agentConfigSchema) as z.ZodType<AgentChanges>;

/** Where the agent is called or its card is found. Undefined for an agent that is only listened to. */
export function addressOf({ url, endpoint }: Pick<AgentConfig, 'url' | 'endpoint'>): string | undefined {
  return endpoint?.url ?? url;
}
