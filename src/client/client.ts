import { randomUUID } from 'node:crypto';
import {
  CancelTaskRequest,
  GetTaskPushNotificationConfigRequest,
  GetTaskRequest,
  SendMessageRequest,
  SubscribeToTaskRequest,
  TaskPushNotificationConfig,
} from '@a2a-js/sdk';
import type { WebhookCredentials } from '../agents/types.js';
import { addressOf } from '../config/agent.js';
import type { Message, SnapshotUpdate, Update } from '../protocol/model.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import type { MessageExtras } from '../tasks/arrival.js';
import { resultIn, succeeded, toUpdate } from './answers.js';
import { Caller, type CallOptions, type ReadAnswer } from './caller.js';
import type { Card } from './card.js';
import { CallError, INVALID_PARAMS } from './errors.js';
import { Courier, type Scope } from './exchange.js';
import type { Route } from './routes.js';
import { readUpdates } from './stream.js';
import type { Invoke } from './wire.js';

export type PushConfig = Pick<WebhookCredentials['pushNotificationConfig'], 'id' | 'url' | 'token'> & {
  authentication?: object;
};

/** A message, with all that goes to the agent beside it. */
export type Outgoing = Omit<Message, 'role'> & MessageExtras;

/** Agents on A2A 0.3 return no history unless they are asked for a number of messages. */
const LEGACY_HISTORY_LENGTH = 10_000;
/** A stream that says nothing for this long is taken for dead. */
const STREAM_SILENCE_MS = 60_000;

function toSnapshot(result: unknown, taskId: string): SnapshotUpdate {
  const update = toUpdate(result);
  if (update.kind === 'snapshot' && update.taskId === taskId) return update;
  throw new CallError('invalid_response', 'unknown', "The agent's answer is not the task that was asked for");
}

export function requireAddress(agent: StoredAgent): void {
  if (addressOf(agent) === undefined)
    throw new InboxError(
      'agent_without_url',
      `The agent "${agent.name}" has no url or endpoint, so it cannot be called`,
    );
}

/** A few calls to one agent about one task, which share one signal. Each throws a `CallError`. */
export class AgentClient {
  readonly #caller: Caller;
  readonly #maxBytes: number;

  private constructor(caller: Caller, maxBytes: number) {
    this.#caller = caller;
    this.#maxBytes = maxBytes;
  }

  static async open(runtime: Runtime, agent: StoredAgent, scope: Partial<Scope> = {}): Promise<AgentClient> {
    const { agentTimeoutMs, maxBodyBytes } = runtime.settings;
    requireAddress(agent);
    const caller = new Caller(runtime, agent, {
      ...scope,
      signal: scope.signal ?? AbortSignal.timeout(agentTimeoutMs),
    });
    // Other calls may share this fetch, so it has a time limit of its own.
    const courier = new Courier(runtime, agent, {
      access: { headers: scope.access?.headers },
      signal: AbortSignal.timeout(agentTimeoutMs),
    });
    await caller.reach.refresh(courier, scope.access?.headers !== undefined).catch(async (error: unknown) => {
      throw error instanceof CallError ? await caller.explain(error.without(courier.secrets)) : error;
    });
    return new AgentClient(caller, maxBodyBytes);
  }

  /** Undefined for an agent with an `endpoint` and no card. */
  get card(): Card | undefined {
    return this.#caller.reach.found?.card;
  }

  /** The route that the next call tries first. */
  get route(): Route {
    return this.#caller.reach.routes[0] as Route;
  }

  /** The session that the agent's answers have named. */
  get session(): Record<string, string> | undefined {
    return this.#caller.courier.session;
  }

  #call(invoke: Invoke, options?: CallOptions): Promise<unknown> {
    const { courier } = this.#caller;
    return this.#caller.call(
      invoke,
      async (response, route, rpcId) => resultIn(await courier.read(response), route, rpcId),
      options,
    );
  }

  async send(outgoing: Outgoing, pushConfig: PushConfig | undefined, options: CallOptions): Promise<Update> {
    const { acceptedOutputModes, requestMetadata: metadata, ...message } = outgoing;
    const request = SendMessageRequest.fromJSON({
      message: { ...message, role: 'ROLE_USER' },
      configuration: { returnImmediately: true, acceptedOutputModes, taskPushNotificationConfig: pushConfig },
      metadata,
    });
    for (const [index, part] of request.message?.parts.entries() ?? []) {
      // The SDK takes a null for "not set".
      if (message.parts[index]?.data === null) part.content = { $case: 'data', value: null };
    }
    if (pushConfig) this.#caller.courier.secrets.add(pushConfig.token);
    return toUpdate(
      await this.#call((client) => client.sendMessage(request), {
        ...options,
        isSend: true,
        extensions: message.extensions,
      }),
    );
  }

  async getTask(id: string): Promise<SnapshotUpdate> {
    let used: Route | undefined;
    const get = (withLength: boolean): Promise<unknown> =>
      this.#call((client, route) => {
        used = route;
        const historyLength = withLength && route.version === '0.3' ? LEGACY_HISTORY_LENGTH : undefined;
        return client.getTask(GetTaskRequest.fromJSON({ id, historyLength }));
      });
    try {
      const result = await get(true).catch((error: CallError) => {
        const mayBeLength =
          error.rpcCode === INVALID_PARAMS ||
          error.status === 400 ||
          error.status === 422 ||
          /history.?length/i.test(error.message);
        if (used?.version !== '0.3' || !mayBeLength) throw error;
        return get(false);
      });
      return toSnapshot(result, id);
    } catch (error) {
      const isBare404 = error instanceof CallError && error.status === 404 && used?.binding === 'HTTP+JSON';
      throw isBare404 ? new CallError('agent_task_not_found', 'failed', error.message, error) : error;
    }
  }

  async cancelTask(id: string): Promise<SnapshotUpdate> {
    return toSnapshot(
      await this.#call((client) => client.cancelTask(CancelTaskRequest.fromJSON({ id }))),
      id,
    );
  }

  /** Whether the agent itself answers a harmless call, be it with a refusal. */
  async isAnswering(): Promise<boolean> {
    return this.getTask(randomUUID()).then(
      () => true,
      ({ rpcCode, status = 500, mayPass, code }: CallError) =>
        !mayPass &&
        (rpcCode !== undefined || status < 500 || code === 'invalid_response' || code === 'token_refused'),
    );
  }

  async hasPushConfig(taskId: string, { id, url }: PushConfig): Promise<boolean> {
    const request = GetTaskPushNotificationConfigRequest.fromJSON({ taskId, id });
    // An agent that cannot say is given the config again.
    const result = await this.#call((client) => client.getTaskPushNotificationConfig(request)).catch(
      () => undefined,
    );
    return JSON.stringify(result ?? {}).includes(url);
  }

  async setPushConfig(taskId: string, config: PushConfig): Promise<void> {
    const request = TaskPushNotificationConfig.fromJSON({ ...config, taskId });
    this.#caller.courier.secrets.add(config.token);
    await this.#call((client) => client.createTaskPushNotificationConfig(request));
  }

  /** A task's updates from now on, until the agent closes the stream. As a rule the first is a snapshot. */
  async *subscribe(id: string): AsyncGenerator<Update> {
    const { courier } = this.#caller;
    let from = '';
    const read: ReadAnswer<Iterable<Update> | AsyncIterable<Update>> = async (response, route, rpcId) => {
      from = response.from;
      if (succeeded(response) && response.header('content-type')?.includes('text/event-stream'))
        return readUpdates(response, route, rpcId, this.#maxBytes);
      return [toUpdate(resultIn(await courier.read(response), route, rpcId))];
    };
    const invoke: Invoke = (client) => client.resubscribeTask(SubscribeToTaskRequest.fromJSON({ id })).next();
    const updates = await this.#caller.call(invoke, read, { silenceMs: STREAM_SILENCE_MS });
    try {
      yield* updates;
    } catch (error) {
      throw courier.toCallError(error, from).without(courier.secrets);
    }
  }
}
