import { randomUUID } from 'node:crypto';
import type { WebhookCredentials } from '../agents/types.js';
import { addressOf } from '../config/agent.js';
import type { Message, SnapshotUpdate, Update } from '../protocol/model.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import { isoTime } from '../support/text.js';
import type { MessageExtras } from '../tasks/arrival.js';
import { resultIn } from './answers.js';
import { Caller, type CallOptions, type ReadAnswer } from './caller.js';
import type { Card } from './card.js';
import { CallError, INVALID_PARAMS, UNSUPPORTED_OPERATION } from './errors.js';
import { readFiltered, streamFilter, updateOf, type Filtered } from './filtered.js';
import type { Opened } from './http-answer.js';
import { isJavaScriptNotFound } from './quirks.js';
import type { Route } from './routes.js';
import { firstOf, isStream, readUpdates, type SendAnswer } from './stream.js';
import { PAGE_SIZE, toTaskPage, type TaskPage } from './task-list.js';
import { Transport, type Scope } from './transport.js';
import { loadSdk, type Invoke } from './wire.js';

export type PushConfig = Pick<WebhookCredentials['pushNotificationConfig'], 'id' | 'url' | 'token'> & {
  authentication?: object;
};

/** A message, with all that goes to the agent beside it. */
export type Outgoing = Omit<Message, 'role'> & MessageExtras;

/** With `returnImmediately`, without it, or as a streaming message. */
export type SendMode = 'immediate' | 'blocking' | 'stream';

/** Agents on A2A 0.3, and some lists of tasks, have no history unless a number of messages is asked for. */
const WHOLE_HISTORY = 10_000;

export const SUBSCRIBING_MAY_HARM =
  'The task is not subscribed to, since some servers on A2A 0.3 then store each chunk twice';

/** Whether a call may have been refused for its `historyLength`. LangGraph takes none above ten. */
const mayBeForLength = ({ rpcCode, status, said = '' }: CallError): boolean =>
  rpcCode === INVALID_PARAMS || status === 400 || status === 422 || /history.?length/i.test(said);

async function toSnapshot(answer: Filtered, taskId: string): Promise<SnapshotUpdate> {
  const update = await updateOf(answer);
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
  private constructor(
    private readonly caller: Caller,
    private readonly hasArchive: boolean,
  ) {}

  static async open(runtime: Runtime, agent: StoredAgent, scope: Partial<Scope> = {}): Promise<AgentClient> {
    const { agentTimeoutMs } = runtime.settings;
    requireAddress(agent);
    const caller = new Caller(runtime, agent, {
      ...scope,
      signal: scope.signal ?? AbortSignal.timeout(agentTimeoutMs),
    });
    // Other calls may share this fetch, so it has a time limit of its own.
    const transport = new Transport(runtime, agent, {
      access: { headers: scope.access?.headers },
      isForSend: scope.isForSend,
      signal: AbortSignal.timeout(agentTimeoutMs),
    });
    await caller.routeCache
      .refresh(transport, scope.access?.headers !== undefined)
      .catch(async (error: unknown) => {
        throw error instanceof CallError ? await caller.explain(error.without(transport.secrets)) : error;
      });
    return new AgentClient(caller, runtime.intake.files.hasArchive);
  }

  /** Undefined for an agent with an `endpoint` and no card. */
  get card(): Card | undefined {
    return this.caller.routeCache.found?.card;
  }

  /** True if the card is one that Google ADK makes. Its GetTask bears no marks of its own. */
  get isFromAdk(): true | undefined {
    return this.card?.framework === 'adk' || undefined;
  }

  /** The route that the next call tries first. */
  get route(): Route {
    return this.caller.routeCache.routes[0] as Route;
  }

  /** The session that the agent's answers have named. */
  get session(): Record<string, string> | undefined {
    return this.caller.transport.session;
  }

  #call(invoke: Invoke, options?: CallOptions): Promise<Filtered> {
    return this.caller.call(invoke, this.#readResult, options);
  }

  readonly #readResult: ReadAnswer<Filtered> = (response, route, rpcId) =>
    readFiltered(this.caller.transport, response, this.hasArchive, (answer) =>
      resultIn(answer, route, rpcId),
    );

  async *#readStream(
    response: Opened,
    route: Route,
    rpcId: string,
    limit: 'result' | 'body',
  ): AsyncGenerator<Update> {
    const { transport } = this.caller;
    const filter = this.hasArchive ? streamFilter() : undefined;
    try {
      yield* readUpdates(response, route, rpcId, transport.limit(limit), filter);
    } catch (error) {
      throw transport.toCallError(error, response.from).without(transport.secrets);
    } finally {
      filter?.close();
    }
  }

  /** Whatever the mode, the agent may answer with a stream. */
  async send(
    outgoing: Outgoing,
    { mode, pushConfig }: { mode: SendMode; pushConfig?: PushConfig },
    options: CallOptions,
  ): Promise<SendAnswer> {
    const { SendMessageRequest } = await loadSdk();
    const { acceptedOutputModes, requestMetadata: metadata, ...message } = outgoing;
    const request = SendMessageRequest.fromJSON({
      message: { ...message, role: 'ROLE_USER' },
      configuration: {
        returnImmediately: mode === 'immediate',
        acceptedOutputModes,
        taskPushNotificationConfig: pushConfig,
      },
      metadata,
    });
    for (const [index, part] of request.message?.parts.entries() ?? []) {
      // The SDK takes a null for "not set".
      if (message.parts[index]?.data === null) part.content = { $case: 'data', value: null };
    }
    if (pushConfig) this.caller.transport.secrets.add(pushConfig.token);
    const invoke: Invoke = (client) =>
      mode === 'stream' ? client.sendMessageStream(request).next() : client.sendMessage(request);
    const read: ReadAnswer<SendAnswer> = async (response, route, rpcId) =>
      isStream(response)
        ? firstOf(this.#readStream(response, route, rpcId, 'result'), response.from)
        : { update: await updateOf(await this.#readResult(response, route, rpcId)) };
    return this.caller.call(invoke, read, { ...options, isSend: true });
  }

  async getTask(id: string): Promise<SnapshotUpdate> {
    const { GetTaskRequest } = await loadSdk();
    let used: Route | undefined;
    const get = (withLength: boolean): Promise<Filtered> =>
      this.#call((client, route) => {
        used = route;
        const historyLength = withLength && route.version === '0.3' ? WHOLE_HISTORY : undefined;
        return client.getTask(GetTaskRequest.fromJSON({ id, historyLength }));
      });
    const result = await get(true).catch((error: CallError) => {
      if (used?.version !== '0.3' || !mayBeForLength(error)) throw error;
      return get(false);
    });
    return toSnapshot(result, id);
  }

  /** One page of the tasks whose status has changed since a time, with their history and no artifacts. */
  async listTasks(since: number, pageToken?: string): Promise<TaskPage> {
    const { ListTasksRequest } = await loadSdk();
    const request = { statusTimestampAfter: isoTime(since), pageSize: PAGE_SIZE, pageToken };
    // No file filter, since it can put its files back into one update only.
    const read: ReadAnswer<Filtered> = (response, route, rpcId) =>
      readFiltered(this.caller.transport, response, false, (answer) => resultIn(answer, route, rpcId));
    const list = (historyLength?: number): Promise<Filtered> =>
      this.caller.call((client, { version }) => {
        if (version !== '0.3')
          return client.listTasks(ListTasksRequest.fromJSON({ ...request, historyLength }));
        throw new CallError('agent_error', 'failed', 'A2A 0.3 has no ListTasks', {
          rpcCode: UNSUPPORTED_OPERATION,
        });
      }, read);
    const { result } = await list(WHOLE_HISTORY).catch((error: CallError) =>
      mayBeForLength(error) ? list() : Promise.reject(error),
    );
    return toTaskPage(result);
  }

  async cancelTask(id: string): Promise<SnapshotUpdate> {
    const { CancelTaskRequest } = await loadSdk();
    const result = await this.#call((client) => client.cancelTask(CancelTaskRequest.fromJSON({ id })));
    return toSnapshot(result, id);
  }

  /** Makes a harmless call. Undefined if the agent itself answers it, be it with a refusal. */
  async whyAway(): Promise<CallError | undefined> {
    const error = await this.getTask(randomUUID()).then(
      () => undefined,
      (thrown: CallError) => thrown,
    );
    if (!error || error.mayPass) return error;
    const isAnswer =
      error.outcome === 'failed' || error.rpcCode !== undefined || error.code === 'invalid_response';
    return isAnswer || (error.status ?? 500) < 500 ? undefined : error;
  }

  async hasPushConfig(taskId: string, { id, url }: PushConfig): Promise<boolean> {
    const { GetTaskPushNotificationConfigRequest } = await loadSdk();
    const request = GetTaskPushNotificationConfigRequest.fromJSON({ taskId, id });
    // An agent that cannot say is given the config again.
    const answer = await this.#call((client) => client.getTaskPushNotificationConfig(request)).catch(
      () => undefined,
    );
    answer?.filter?.close();
    return JSON.stringify(answer?.result ?? {}).includes(url);
  }

  async setPushConfig(taskId: string, config: PushConfig): Promise<void> {
    const { TaskPushNotificationConfig } = await loadSdk();
    const request = TaskPushNotificationConfig.fromJSON({ ...config, taskId });
    this.caller.transport.secrets.add(config.token);
    (await this.#call((client) => client.createTaskPushNotificationConfig(request))).filter?.close();
  }

  /** False if `subscribe` with `onlyIfSafe` is sure to refuse. */
  get maySubscribeSafely(): boolean {
    const { isSafeToSubscribe = this.card?.isFromExpress === true } = this.caller.routeCache;
    return this.route.version !== '0.3' || isSafeToSubscribe;
  }

  /** Asks for a task that does not exist. That changes nothing, and the answer shows what the server runs on. */
  async #learnIfSafeToSubscribe(): Promise<void> {
    const { routeCache } = this.caller;
    if (
      this.route.version !== '0.3' ||
      !this.card?.isFromExpress ||
      routeCache.isSafeToSubscribe !== undefined
    )
      return;
    const id = randomUUID();
    routeCache.isSafeToSubscribe = await this.getTask(id).then(
      () => false,
      (error: CallError) => (error.mayPass ? Promise.reject(error) : isJavaScriptNotFound(error.message, id)),
    );
  }

  /**
   * A task's updates from now on, until the agent closes the stream. As a rule the first is a snapshot.
   * With `onlyIfSafe`, it refuses a server on A2A 0.3 that is not known to be safe to subscribe to.
   */
  async *subscribe(id: string, { onlyIfSafe }: { onlyIfSafe: boolean }): AsyncGenerator<Update> {
    const { SubscribeToTaskRequest } = await loadSdk();
    if (onlyIfSafe) await this.#learnIfSafeToSubscribe();
    const invoke: Invoke = (client, { version }) => {
      // The call may have moved on from the route that was checked.
      if (onlyIfSafe && version === '0.3' && !this.caller.routeCache.isSafeToSubscribe)
        throw new CallError('agent_error', 'failed', SUBSCRIBING_MAY_HARM, {
          rpcCode: UNSUPPORTED_OPERATION,
        });
      return client.resubscribeTask(SubscribeToTaskRequest.fromJSON({ id })).next();
    };
    const read: ReadAnswer<Iterable<Update> | AsyncIterable<Update>> = async (response, route, rpcId) =>
      isStream(response)
        ? this.#readStream(response, route, rpcId, 'body')
        : [await updateOf(await this.#readResult(response, route, rpcId))];
    yield* await this.caller.call(invoke, read, {
      silenceMs: TIMINGS.streams.silenceTimeoutMs,
      mayUseGet: true,
    });
  }
}
