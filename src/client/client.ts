import { randomUUID } from 'node:crypto';
import {
  CancelTaskRequest,
  GetTaskPushNotificationConfigRequest,
  GetTaskRequest,
  Message,
  SendMessageRequest,
  Task,
  TaskPushNotificationConfig,
  type AgentCard,
} from '@a2a-js/sdk';
import type { Client } from '@a2a-js/sdk/client';
import { InboxError } from '../support/errors.js';
import type { Message as OurMessage, SnapshotUpdate, Update } from '../protocol/model.js';
import { parseUpdate } from '../protocol/parse.js';
import type { StoredAgent } from '../redis/store.js';
import type { Runtime } from '../runtime.js';
import { messageOf } from '../support/text.js';
import { call, INVALID_PARAMS, type Answer } from './call.js';
import { discoverCard } from './card.js';
import { headersOf } from '../agents/registry.js';
import { CallError, type Destination } from './transport.js';
import type { WebhookCredentials } from '../agents/types.js';

type PushConfig = WebhookCredentials['pushNotificationConfig'];

const CARD_CACHE_MS = 60_000;
/** Agents on A2A 0.3 return no history unless they are asked for a number of messages. */
const LEGACY_HISTORY_LENGTH = 10_000;

type CardCache = Map<string, { card: AgentCard; updatedAt: number; until: number }>;

/** Each inbox has its own, by agent. */
const cardCaches = new WeakMap<Runtime, CardCache>();

function toUpdate({ json, decoded }: Answer<Task | Message>): Update {
  const wrapped =
    decoded && ('id' in decoded ? { task: Task.toJSON(decoded) } : { message: Message.toJSON(decoded) });
  try {
    return parseUpdate(wrapped ?? json);
  } catch (error) {
    throw new CallError(
      'invalid_response',
      'unknown',
      `The agent's answer cannot be read: ${messageOf(error)}`,
    );
  }
}

function toSnapshot(answer: Answer<Task>, taskId: string): SnapshotUpdate {
  const update = toUpdate(answer);
  if (update.kind === 'snapshot' && update.taskId === taskId) return update;
  throw new CallError('invalid_response', 'unknown', "The agent's answer is not the task that was asked for");
}

export function requireUrl({ name, url }: StoredAgent): string {
  if (url === undefined)
    throw new InboxError('agent_without_url', `The agent "${name}" has no url, so it cannot be called`);
  return url;
}

/** A few calls to one agent, which share one time limit. Each throws a `CallError`. */
export class AgentClient {
  readonly card: AgentCard;
  readonly #destination: Destination;
  readonly #forgetCard: () => void;

  private constructor(card: AgentCard, destination: Destination, forgetCard: () => void) {
    this.card = card;
    this.#destination = destination;
    this.#forgetCard = forgetCard;
  }

  static async open(
    runtime: Runtime,
    agent: StoredAgent,
    signal = AbortSignal.timeout(runtime.settings.agentTimeoutMs),
  ): Promise<AgentClient> {
    const { name, updatedAt } = agent;
    const url = requireUrl(agent);
    const maxBytes = runtime.settings.maxBodyBytes;
    const destination = { origin: new URL(url).origin, headers: headersOf(runtime, agent), maxBytes, signal };

    const cache: CardCache = cardCaches.get(runtime) ?? new Map();
    cardCaches.set(runtime, cache);
    let cached = cache.get(name);
    if (cached?.updatedAt !== updatedAt || cached.until < performance.now()) {
      cached = {
        card: await discoverCard(url, destination),
        updatedAt,
        until: performance.now() + CARD_CACHE_MS,
      };
      cache.set(name, cached);
    }
    return new AgentClient(cached.card, destination, () => cache.delete(name));
  }

  get canPush(): boolean {
    return this.card.capabilities?.pushNotifications === true;
  }

  async #call<Decoded>(
    invoke: (client: Client) => Promise<Decoded>,
    { rpcId = randomUUID(), token = '' }: { rpcId?: string; token?: string } = {},
  ): Promise<Answer<Decoded>> {
    try {
      return await call(this.card, this.#destination, rpcId, invoke);
    } catch (error) {
      if (!(error instanceof CallError)) throw error;
      // The agent may have moved.
      if (error.rpcCode === undefined) this.#forgetCard();
      throw error.without([token, ...Object.values(this.#destination.headers)]);
    }
  }

  async send(rpcId: string, message: Omit<OurMessage, 'role'>, pushConfig?: PushConfig): Promise<Update> {
    const request = SendMessageRequest.fromJSON({
      message: { ...message, role: 'ROLE_USER' },
      configuration: { returnImmediately: true, taskPushNotificationConfig: pushConfig },
    });
    for (const [index, part] of request.message?.parts.entries() ?? []) {
      // The SDK takes a null for "not set".
      if (message.parts[index]?.data === null) part.content = { $case: 'data', value: null };
    }
    return toUpdate(
      await this.#call((client) => client.sendMessage(request), { rpcId, token: pushConfig?.token }),
    );
  }

  async getTask(id: string): Promise<SnapshotUpdate> {
    let historyLength: number | undefined;
    const answer = await this.#call((client) => {
      historyLength = client.protocolVersion.startsWith('0.') ? LEGACY_HISTORY_LENGTH : undefined;
      return client.getTask(GetTaskRequest.fromJSON({ id, historyLength }));
    }).catch((error: CallError) => {
      if (historyLength === undefined || error.rpcCode !== INVALID_PARAMS) throw error;
      return this.#call((client) => client.getTask(GetTaskRequest.fromJSON({ id })));
    });
    return toSnapshot(answer, id);
  }

  async cancelTask(id: string): Promise<SnapshotUpdate> {
    return toSnapshot(
      await this.#call((client) => client.cancelTask(CancelTaskRequest.fromJSON({ id }))),
      id,
    );
  }

  async hasPushConfig(taskId: string, { id, url }: PushConfig): Promise<boolean> {
    const request = GetTaskPushNotificationConfigRequest.fromJSON({ taskId, id });
    // An agent that cannot say is given the config again.
    const answer = await this.#call((client) => client.getTaskPushNotificationConfig(request)).catch(
      () => undefined,
    );
    return JSON.stringify(answer ?? {}).includes(url);
  }

  async setPushConfig(taskId: string, config: PushConfig): Promise<void> {
    const request = TaskPushNotificationConfig.fromJSON({ ...config, taskId });
    await this.#call((client) => client.createTaskPushNotificationConfig(request), { token: config.token });
  }
}
