import type { AgentConfig, OAuth2Config } from '../config/agent.js';
import type { AgentStats } from '../redis/stores/notifications/counters.js';

export interface AgentRecord extends Omit<AgentConfig, 'headers' | 'oauth2'> {
  oauth2?: Omit<OAuth2Config, 'clientSecret'>;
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
