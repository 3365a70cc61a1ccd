import { messageOf } from '../support/text.js';
import type { PushSetup } from '../tasks/records.js';
import { INVALID_PARAMS, PUSH_NOT_SUPPORTED } from '../client/call.js';
import type { AgentClient } from '../client/client.js';
import { CallError } from '../client/transport.js';
import type { WebhookCredentials } from '../agents/types.js';

export const NO_PUSH_CAPABILITY: PushSetup = {
  mode: 'polling',
  reason: "The agent's card does not declare the pushNotifications capability",
};

/** Whether the agent turned a message down for its push config alone, and so has begun no task. */
export function refusesPushConfig(error: unknown): error is CallError {
  if (!(error instanceof CallError) || error.code !== 'agent_error' || error.outcome !== 'failed')
    return false;
  if (error.rpcCode === PUSH_NOT_SUPPORTED) return true;
  return error.rpcCode === INVALID_PARAMS && /push.?(notification|config|url)|webhook/i.test(error.message);
}

/** Registers a webhook in a call of its own. If the agent will not have it, the task is polled. */
export async function registerWebhook(
  client: AgentClient,
  taskId: string,
  webhook: WebhookCredentials,
  reason: string,
): Promise<PushSetup> {
  try {
    await client.setPushConfig(taskId, webhook.pushNotificationConfig);
    return { mode: 'registered', reason };
  } catch (error) {
    return { mode: 'polling', reason: `The webhook could not be registered. ${messageOf(error)}` };
  }
}
