import { randomUUID } from 'node:crypto';
import { InboxError, RequestError } from '../errors.js';
import { isTerminal, type Message, type Update } from '../protocol/model.js';
import { requestKey, type StoredRequest } from '../redis/requests.js';
import type { StoredAgent } from '../redis/store.js';
import type { Runtime } from '../runtime.js';
import { pollFor } from '../support/async.js';
import { compact } from '../support/objects.js';
import { messageOf } from '../support/text.js';
import { newArrival, type Arrival } from '../tasks/arrival.js';
import type { PushSetup, RequestRecord } from '../tasks/records.js';
import { AgentClient } from './client.js';
import { NO_PUSH_CAPABILITY, refusesPushConfig, registerWebhook } from './push-setup.js';
import { announce, answeredOrThrow, markAnswered, markUnanswered } from './requests.js';
import { CallError } from './transport.js';
import type { WebhookCredentials } from './types.js';
import { issueWebhook } from './webhooks.js';

/** How long the caller waits for the task's record to show the answer. Without workers, it never will. */
const RECORD_WAIT_MS = 1000;
const REGISTER_TIMEOUT_MS = 5000;

/** One attempt at a request that has been stored as pending: the call, and the recording of what came of it. */
export class Attempt {
  #record: RequestRecord;
  #webhook: WebhookCredentials | undefined;
  /** Why the agent did not take the push config with the message. */
  #refusal: string | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly agent: StoredAgent,
    private readonly request: StoredRequest,
    private readonly message: Omit<Message, 'role'>,
  ) {
    this.#record = request.record;
  }

  async run(): Promise<RequestRecord> {
    let answer: Update;
    try {
      answer = await this.#send();
    } catch (error) {
      return this.#fail(error);
    }
    try {
      return await this.#accept(answer);
    } catch (error) {
      const message = `The agent accepted the message, but that could not be stored. ${messageOf(error)}`;
      throw new RequestError('outcome_unknown', message, { ...this.#record, status: 'unknown' });
    }
  }

  async #send(): Promise<Update> {
    const { runtime, agent, request, message } = this;
    const client = await AgentClient.open(runtime, agent);
    // A reply sends no push config: the task keeps the one that it has.
    if (request.webhookId === undefined) await announce(runtime.store, request);
    else if (client.canPush)
      this.#webhook = await issueWebhook(runtime, agent, {
        id: request.webhookId,
        messageId: message.messageId,
      });

    const answer = await client
      .send(this.#record.rpcId, message, this.#webhook?.pushNotificationConfig)
      .catch(async (error: unknown) => {
        if (!this.#webhook || !refusesPushConfig(error) || (await this.#wasPushedTo())) throw error;
        this.#refusal = error.message;
        return client.send(await this.#renewRpcId(), message);
      });

    for (const field of ['contextId', 'taskId'] as const) {
      const [ours, theirs] = [message[field], answer[field]];
      if (ours === undefined || theirs === undefined || ours === theirs) continue;
      throw new CallError(
        'context_mismatch',
        'failed',
        `The agent answered with the ${field} "${theirs}", not "${ours}"`,
      );
    }
    return answer;
  }

  async #wasPushedTo(): Promise<boolean> {
    const webhook = this.#webhook && (await this.runtime.store.webhooks.get(this.#webhook.id));
    return webhook?.taskId !== undefined;
  }

  async #renewRpcId(): Promise<string> {
    const rpcId = randomUUID();
    await this.runtime.store.requests.update(
      requestKey(this.agent.name, this.#record.messageId),
      (stored) =>
        stored && {
          next: { ...stored, record: { ...stored.record, rpcId }, rpcIds: [...stored.rpcIds, rpcId] },
        },
    );
    this.#record = { ...this.#record, rpcId };
    return rpcId;
  }

  async #fail(thrown: unknown): Promise<RequestRecord> {
    // Only a call can leave the outcome open; our own faults come before it.
    const status =
      thrown instanceof CallError ? thrown.outcome : thrown instanceof InboxError ? 'failed' : 'unknown';
    const { code = 'internal', rpcCode } = thrown instanceof InboxError ? (thrown as Partial<CallError>) : {};
    const error = compact({ code, message: messageOf(thrown), rpcCode });
    const stored = await markUnanswered(this.runtime.store, this.#record, status, error).catch(
      () => undefined,
    );
    return this.#report(stored?.record ?? { ...this.#record, status, error });
  }

  async #accept(answer: Update): Promise<RequestRecord> {
    const { store } = this.runtime;
    const { taskId, contextId } = answer;
    const pushedTo = await this.#wasPushedTo();
    if (this.#webhook && taskId !== undefined) await store.webhooks.bind(this.#webhook.id, taskId, contextId);

    const begins = this.request.webhookId !== undefined;
    const arrival = {
      ...newArrival(this.agent.name, 'response', answer),
      messageId: begins ? this.#record.messageId : undefined,
    };
    await store.queues.add(arrival);
    const message = answer.kind === 'message' ? answer.message : undefined;
    const stored = await markAnswered(store, this.#record, { taskId, contextId, message });

    let last: Arrival = arrival;
    if (begins && !pushedTo && answer.kind !== 'message') {
      const push = await this.#arrangePush(answer.taskId, 'state' in answer && isTerminal(answer.state));
      if (push) {
        last = newArrival(this.agent.name, 'inbox', { kind: 'watch', taskId, push, terms: {} });
        await store.queues.add(last);
      }
    }
    await pollFor(async () => (await store.subjects.hasApplied(last)) || undefined, RECORD_WAIT_MS);
    return this.#report(
      stored?.record ?? { ...this.#record, status: 'answered', taskId, contextId, message },
    );
  }

  /** Undefined if the config that went with the message is in force. Some agents drop it without a word. */
  async #arrangePush(taskId: string, ended: boolean): Promise<PushSetup | undefined> {
    const webhook = this.#webhook;
    if (!webhook) return NO_PUSH_CAPABILITY;
    if (ended) return this.#refusal === undefined ? undefined : { mode: 'polling', reason: this.#refusal };

    const signal = AbortSignal.timeout(Math.min(REGISTER_TIMEOUT_MS, this.runtime.settings.agentTimeoutMs));
    const client = await AgentClient.open(this.runtime, this.agent, signal).catch(() => undefined);
    if (!client) return undefined;
    if (this.#refusal === undefined && (await client.hasPushConfig(taskId, webhook.pushNotificationConfig)))
      return undefined;
    return registerWebhook(
      client,
      taskId,
      webhook,
      this.#refusal ?? 'The agent ignored the push config that went with the message',
    );
  }

  #report(record: RequestRecord): RequestRecord {
    const { agent, taskId, contextId, messageId, rpcId, status, error } = record;
    const fields = { agent, taskId, contextId, messageId, rpcId, status, code: error?.code };
    this.runtime.log[status === 'answered' ? 'info' : 'warn'](fields, 'Sent a message');
    return answeredOrThrow(record);
  }
}
