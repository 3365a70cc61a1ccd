import type { Metadata, Part } from '../protocol/model.js';
import type { Labels, Verdict } from '../tasks/records.js';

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

export interface AgentStats {
  lastPushAt?: string;
  pushes: Record<Verdict, number>;
  /** How the ends of tasks were learnt. Many by `poll` mean that the agent's pushes do not arrive. */
  endings: { push: number; response: number; poll: number };
}

export interface AgentRecord extends Omit<AgentConfig, 'headers'> {
  name: string;
  headerNames: string[];
  stats: AgentStats;
  createdAt: string;
  updatedAt: string;
}

export interface WebhookRecord {
  id: string;
  agent: string;
  /** `task`: it binds to the first task that it hears of. `agent`: it takes any task. */
  scope: 'task' | 'agent';
  url: string;
  taskId?: string;
  createdAt: string;
}

interface PushConfig<Authentication> {
  id: string;
  url: string;
  token: string;
  authentication: Authentication & { credentials?: string };
}

/** A webhook with its token, which is shown this once. */
export interface WebhookCredentials extends WebhookRecord {
  token: string;
  /** To give to an agent on A2A 1.0. */
  pushNotificationConfig: PushConfig<{ scheme: string }>;
  /** The same for A2A 0.3 and older. Strict SDKs refuse the other's form. */
  legacyPushNotificationConfig: PushConfig<{ schemes: string[] }>;
}

export interface TaskOptions<Data = unknown> extends Deadlines {
  /** Your own JSON, up to 64 KiB. It comes back on the task and on each event, and never goes to the agent. */
  data?: Data;
  /** Like `data`, but tasks can be listed by them. Up to 20. */
  labels?: Labels;
}

export interface SendOptions<Data = unknown> extends TaskOptions<Data> {
  /** Sending an id again returns the first outcome and sends nothing, unless that outcome was `failed`. */
  messageId?: string;
  /** Continues a context that the agent began. */
  contextId?: string;
  referenceTaskIds?: string[];
  /** The message's metadata. Unlike `data`, this goes to the agent. */
  metadata?: Metadata;
}

export interface ReplyOptions<Data = unknown> extends SendOptions<Data> {
  /** The id of the question's event. By default, the latest question. */
  inReplyTo?: string;
  /** Sends although an earlier reply to this question has the status `unknown`. The agent may then get both. */
  force?: boolean;
}

/** Text, or parts in the JSON form of A2A 1.0. */
export type Content = string | Part[];

export interface WaitOptions {
  /** Throws `wait_timeout` after this long. By default there is no limit. */
  timeoutMs?: number;
  signal?: AbortSignal;
}
