// How a task is to be followed: by a webhook, a stream or polls. `tasks/following-rules.ts` takes it from there.
import { arePushesProven, isWebhookWorthOffering, MAX_UNPUSHED_TASKS } from '../agents/push-habits.js';
import { sharedWebhookOf } from '../agents/registry.js';
import type { WebhookCredentials } from '../agents/types.js';
import { issueWebhook, offerWithoutToken, publicUrlOf, rotateWebhook } from '../agents/webhooks.js';
import { SUBSCRIBING_MAY_HARM, type AgentClient } from '../client/client.js';
import {
  CallError,
  INVALID_PARAMS,
  INVALID_REQUEST,
  PUSH_NOT_SUPPORTED,
  UNSUPPORTED_OPERATION,
} from '../client/errors.js';
import { withoutAuthentication } from '../client/quirks.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import type { StoredWebhook } from '../redis/stores/webhooks.js';
import type { Runtime } from '../runtime.js';
import { messageOf } from '../support/text.js';
import { taskSubject, type Following } from '../tasks/arrival.js';
import type { PushSetup } from '../tasks/records.js';

const REVOKED = "The webhook that the agent's pushTo names has been revoked";

/** Why the agent is offered no webhook. Undefined if it is offered one, as it is when there is no card to say. */
export function whyNoWebhook({ updates = 'auto' }: StoredAgent, { card }: AgentClient): string | undefined {
  if (updates === 'poll') return 'The agent is set to updates: poll';
  if (updates === 'stream')
    return `The agent is set to updates: stream${card?.streaming === false ? ', but its card declares no streaming' : ''}`;
  if (updates === 'auto' && card?.push === false)
    return "The agent's card does not declare the pushNotifications capability";
  return undefined;
}

/** The same for a task that is about to begin. It also goes by what became of the agent's last tasks. */
export async function whyNoWebhookNow(
  runtime: Runtime,
  agent: StoredAgent,
  client: AgentClient,
): Promise<string | undefined> {
  const reason = whyNoWebhook(agent, client);
  if (reason === undefined && agent.pushTo !== undefined && !(await sharedWebhookOf(runtime.store, agent)))
    return REVOKED;
  if (reason !== undefined || agent.updates === 'push') return reason;
  if (await isWebhookWorthOffering(runtime, agent.name, await publicUrlOf(runtime))) return undefined;
  return `The agent's last ${MAX_UNPUSHED_TASKS} tasks ended with no push, so a webhook is offered only now and then`;
}

/** The webhook that goes with a new message: the one that `pushTo` names, or else the request's own. */
export async function webhookToOffer(
  runtime: Runtime,
  agent: StoredAgent,
  own: Pick<StoredWebhook, 'messageId' | 'traceparent'> & { id?: string },
): Promise<WebhookCredentials> {
  const shared = await sharedWebhookOf(runtime.store, agent);
  return shared ? offerWithoutToken(runtime, agent, shared) : issueWebhook(runtime, agent, own);
}

/** Never relies on pushes that have not been shown to arrive, unless the agent's settings say so. */
export async function followingFor(
  runtime: Runtime,
  agent: StoredAgent,
  { card, maySubscribeSafely }: AgentClient,
  push: PushSetup,
): Promise<Following> {
  const { updates = 'auto' } = agent;
  if (updates === 'stream') return { push, stream: card?.streaming !== false };
  if (updates !== 'auto') return { push };
  const unproven =
    push.mode !== 'polling' && !(await arePushesProven(runtime, agent.name, await publicUrlOf(runtime)));
  const wantsStream = card?.streaming === true && (unproven || push.mode === 'polling');
  if (wantsStream && !maySubscribeSafely && push.mode === 'polling')
    return { push: { ...push, reason: `${push.reason}. ${SUBSCRIBING_MAY_HARM}` } };
  return { push, unproven, stream: wantsStream && maySubscribeSafely };
}

export const mentionsPush = ({ said = '' }: CallError): boolean =>
  /push.?(notification|config|url)|webhook/i.test(said);

/** Whether the agent may have refused a message for its push config, and so has begun no task. */
export function refusesPushConfig(error: unknown): boolean {
  if (!(error instanceof CallError) || error.outcome !== 'failed' || error.mayPass) return false;
  const { rpcCode, status = 0 } = error;
  if (rpcCode === PUSH_NOT_SUPPORTED || (rpcCode === undefined && (status === 400 || status === 422)))
    return true;
  const isAboutRequest =
    rpcCode === undefined
      ? status >= 400
      : [INVALID_PARAMS, INVALID_REQUEST, UNSUPPORTED_OPERATION].includes(rpcCode);
  return isAboutRequest && mentionsPush(error);
}

/**
 * Registers the task's own webhook, or the one given, in a call of its own. If the agent will not have it, the task is
 * followed without.
 */
export async function registerWebhook(
  runtime: Runtime,
  { agent, client, taskId }: { agent: StoredAgent; client: AgentClient; taskId: string },
  reason: string,
  given?: WebhookCredentials,
  /** The agent's refusal of the push config that went with the message. */
  refusal?: CallError,
): Promise<PushSetup> {
  const webhook = given ?? (await webhookFor(runtime, agent, taskId));
  if (!webhook) return { mode: 'polling', reason: `${reason}. ${REVOKED}` };
  const config = webhook.pushNotificationConfig;
  try {
    await client.setPushConfig(taskId, config).catch((error: CallError) => {
      // An agent with `jwt` needs the scheme, to know that it must sign.
      const plainer =
        error.outcome === 'failed' && !agent.jwt && withoutAuthentication(config, [refusal, error]);
      return plainer ? client.setPushConfig(taskId, plainer) : Promise.reject(error);
    });
    return { mode: 'registered', reason };
  } catch (error) {
    return { mode: 'polling', reason: `${reason}. The webhook could not be registered. ${messageOf(error)}` };
  }
}

/** The task's own webhook. One that exists keeps its id, since an agent would push twice to two. */
async function webhookFor(
  runtime: Runtime,
  agent: StoredAgent,
  taskId: string,
): Promise<WebhookCredentials | undefined> {
  const { webhooks } = runtime.store;
  if (agent.pushTo !== undefined) {
    const shared = await sharedWebhookOf(runtime.store, agent);
    return shared && offerWithoutToken(runtime, agent, shared);
  }
  for (;;) {
    const holder = await webhooks.holderOf(taskSubject(agent.name, taskId));
    const held = holder === undefined ? undefined : await webhooks.get(holder);
    if (held?.verifyBy) return offerWithoutToken(runtime, agent, held);
    // The old token must outlive a registration that fails.
    if (holder) return rotateWebhook(runtime, holder, { overlapMs: 365 * 86_400_000 });
    const webhook = await issueWebhook(runtime, agent, { isAutomatic: true });
    if ((await webhooks.bind(webhook.id, taskId, undefined))?.taskId === taskId) return webhook;
    await webhooks.delete(webhook.id);
  }
}
