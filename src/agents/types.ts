import type { AgentConfig, OAuth2Config } from '../config/agent.js';
import type { TaskTerms } from '../config/terms.js';
import type { AgentStats } from '../redis/stores/notifications/counters.js';
import { PushNotificationConfig } from './push-config.js';

/** Why queued work waits. Empty while nothing does. */
export interface QueueState {
  waitingFor?: 'limit' | 'held' | 'retry-after' | 'unreachable' | 'refusals';
  since?: string;
  message?: string;
}

export interface AgentRecord extends Omit<AgentConfig, 'headers' | 'oauth2'> {
  oauth2?: Omit<OAuth2Config, 'clientSecret'>;
  name: string;
  headerNames: string[];
  stats: AgentStats;
  queue: QueueState;
  createdAt: string;
  updatedAt: string;
}

export interface WebhookOptions<Data = unknown> extends TaskTerms<Data> {
  /** Default `task`. */
  scope?: 'task' | 'agent';
  /** For people, to tell webhooks apart. */
  name?: string;
}

/** Its tasks get its `data`, `labels` and deadlines from their first event. */
export interface WebhookRecord extends TaskTerms {
  id: string;
  name?: string;
  /** The request that it was made for, if a send made it. */
  messageId?: string;
  /** Until when the token before the last rotation stays valid. */
  overlapUntil?: string;
  agent: string;
  /** `task`: it binds to the first task that it hears of. `agent`: it takes any task. */
  scope: 'task' | 'agent';
  url: string;
  taskId?: string;
  createdAt: string;
}

/** A webhook with its token, which is shown this once. */
export interface WebhookCredentials extends WebhookRecord {
  token: string;
  /** To give to an agent on A2A 1.0. */
  pushNotificationConfig: PushNotificationConfig;
  /** The same for A2A 0.3 and older. Strict SDKs refuse the other's form. */
  legacyPushNotificationConfig: {
    id: string;
    url: string;
    token: string;
    authentication: { schemes: string[]; credentials?: string };
  };
}
