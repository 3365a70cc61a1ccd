import { randomUUID } from 'node:crypto';
import type { WebhookCredentials } from '../agents/types.js';
import { issueWebhook } from '../agents/webhooks.js';
import { AgentClient } from '../client/client.js';
import { CallError } from '../client/transport.js';
import { NoRoomError } from '../intake/intake.js';
import { isTerminal, type Message, type Update } from '../protocol/model.js';
import { fetchSoon } from '../recovery/sweeps.js';
import { throughOutage } from '../redis/connection/outage.js';
import type { StoredAgent } from '../redis/store.js';
import { requestKey } from '../redis/stores/requests.js';
import type { Runtime } from '../runtime.js';
import { pollFor } from '../support/async.js';
import { InboxError } from '../support/errors.js';
import { compact } from '../support/objects.js';
import { messageOf } from '../support/text.js';
import { newArrival, taskSubject, type Arrival, type StoredRequest } from '../tasks/arrival.js';
import type { PushSetup, RequestRecord } from '../tasks/records.js';
import { answeredOrThrow, RequestError } from './errors.js';
import { note, noteUnanswered, tellTask } from './ledger.js';
import { NO_PUSH_CAPABILITY, refusesPushConfig, registerWebhook } from './push-setup.js';
import { hasUnusableAnswer } from './rules.js';

/** How long the caller waits for the task's record to show the answer. Without workers, it never will. */
const RECORD_WAIT_MS = 1000;
const REGISTER_TIMEOUT_MS = 5000;
const ROOM_WAIT_MS = 1000;

/** One try at a request that has been stored as pending: the call, and the recording of what came of it. */
export class Dispatch {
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

  get #isReply(): boolean {
    return this.#record.inReplyTo !== undefined;
  }

  async run(): Promise<RequestRecord> {
    let answer: Update;
    try {
      answer = await this.#send();
      await this.#checkIds(answer);
    } catch (error) {
      return this.#report(await this.#fail(error));
    }
    try {
      return this.#report(await this.#accept(answer));
    } catch (error) {
      const message = `The agent accepted the message, but that could not be stored. ${messageOf(error)}`;
      const { taskId, contextId } = answer;
      throw new RequestError('outcome_unknown', message, {
        ...this.#record,
        status: 'unknown',
        taskId,
        contextId,
      });
    }
  }

  async #send(): Promise<Update> {
    const { runtime, agent, request, message } = this;
    const client = await AgentClient.open(runtime, agent);
    // A reply sends no push config: the task keeps the one that it has.
    if (this.#isReply) await tellTask(runtime, request);
    else if (client.canPush)
      this.#webhook = await issueWebhook(runtime, agent, {
        id: request.webhookId,
        messageId: message.messageId,
      });

    try {
      return await client.send(this.#record.rpcId, message, this.#webhook?.pushNotificationConfig);
    } catch (error) {
      if (!this.#webhook || !refusesPushConfig(error) || (await this.#wasPushedTo())) throw error;
      this.#refusal = error.message;
      return client.send(await this.#renewRpcId(), message);
    }
  }

  async #renewRpcId(): Promise<string> {
    const rpcId = randomUUID();
    await note(this.runtime, this.#record, { kind: 'retried', rpcId: this.#record.rpcId, nextRpcId: rpcId });
    this.#record = { ...this.#record, rpcId };
    return rpcId;
  }

  async #checkIds(answer: Update): Promise<void> {
    for (const field of ['contextId', 'taskId'] as const) {
      const [ours, theirs] = [this.message[field], answer[field]];
      if (ours === undefined || theirs === undefined || ours === theirs) continue;
      throw new CallError(
        'context_mismatch',
        'failed',
        `The agent answered with the ${field} "${theirs}", not "${ours}"`,
      );
    }
    if (this.#isReply || answer.kind === 'message') return;

    // An agent that counts its ids starts again when it restarts.
    const { subjects, requests } = this.runtime.store;
    const subject = taskSubject(this.agent.name, answer.taskId);
    const { messageId } = this.#record;
    const isOurs = async (): Promise<boolean> => {
      const { head, erased } = await subjects.read(subject);
      const { contextId = answer.contextId } = head?.task ? head.about : {};
      if (
        erased ||
        (head?.task?.messageId ?? messageId) !== messageId ||
        contextId !== (answer.contextId ?? contextId)
      )
        return false;
      // The other request's answer may still be in the queue.
      return requests.claimTask(subject, requestKey(this.agent.name, messageId));
    };
    // If Redis cannot say, storing the answer matters more.
    if (!(await isOurs().catch(() => true))) {
      throw new CallError(
        'task_id_reused',
        'failed',
        `The agent answered with the id of an earlier task, "${answer.taskId}"`,
      );
    }
  }

  async #wasPushedTo(): Promise<boolean> {
    const webhook = this.#webhook && (await this.runtime.store.webhooks.get(this.#webhook.id));
    return webhook?.taskId !== undefined;
  }

  async #fail(thrown: unknown): Promise<RequestRecord> {
    const { code = 'internal', rpcCode } = thrown instanceof InboxError ? (thrown as Partial<CallError>) : {};
    const error = compact({ code, message: messageOf(thrown), rpcCode });
    // Only a call can leave the outcome open; our own faults come before it.
    let status =
      thrown instanceof CallError
        ? thrown.outcome
        : thrown instanceof InboxError
          ? ('failed' as const)
          : ('unknown' as const);
    // Whatever the agent says, a push shows that it has begun a task.
    if (!hasUnusableAnswer({ error }) && (await this.#wasPushedTo().catch(() => true))) status = 'unknown';
    // The request then stays pending, until reconcile finds it overdue.
    const stored = await noteUnanswered(this.runtime, this.#record, status, error).catch(
      this.#warn('Could not store the outcome of a message'),
    );
    return stored?.record ?? { ...this.#record, status, error };
  }

  async #accept(answer: Update): Promise<RequestRecord> {
    const { store, settings } = this.runtime;
    const { contextId, taskId = this.message.taskId } = answer;
    const message = answer.kind === 'message' ? answer.message : undefined;
    const update = { ...answer, taskId } as Update;
    const arrival = {
      ...newArrival(this.agent.name, 'response', update),
      [this.#isReply ? 'replyId' : 'messageId']: this.#record.messageId,
      sinceSeq: this.request.afterSeq,
      awaited: true,
    };

    // Only this process knows the task's id, so it waits for Redis. Each step is safe to repeat.
    let pushedTo: boolean | undefined;
    const stored = await throughOutage(async () => {
      pushedTo ??= await this.#wasPushedTo();
      if (this.#webhook && taskId !== undefined)
        await store.webhooks.bind(this.#webhook.id, taskId, contextId);
      await this.#submit(arrival, update);
      return note(this.runtime, this.#record, { kind: 'answered', answer: { taskId, contextId, message } });
    }, AbortSignal.timeout(settings.agentTimeoutMs));

    // The task is safe by now: if the rest fails, polling covers for it.
    await this.#finish(answer, arrival, !this.#isReply && !pushedTo).catch(
      this.#warn("Could not make sure of a task's pushes"),
    );
    return stored?.record ?? { ...this.#record, status: 'answered', taskId, contextId, message };
  }

  /** If Redis has no room for the whole answer, the task's id is stored, and the rest is fetched when there is. */
  async #submit(arrival: Arrival, answer: Update): Promise<void> {
    const { intake } = this.runtime;
    try {
      await intake.submit(arrival, { waitMs: ROOM_WAIT_MS });
    } catch (error) {
      if (!(error instanceof NoRoomError) || answer.kind === 'message') throw error;
      const { taskId, contextId } = answer;
      await intake.submit({
        ...arrival,
        update: { kind: 'status', taskId, contextId, state: 'unknown', status: {} },
      });
      await fetchSoon(this.runtime, taskSubject(this.agent.name, taskId));
    }
  }

  #warn(what: string): (error: unknown) => undefined {
    const { agent, messageId } = this.#record;
    return (error) => {
      this.runtime.log.warn({ agent, messageId, error: messageOf(error) }, what);
    };
  }

  /** Makes sure of the task's pushes, and gives its record a moment to appear. */
  async #finish(answer: Update, arrival: Arrival, mayLackPush: boolean): Promise<void> {
    const { store } = this.runtime;
    const ended = 'state' in answer && isTerminal(answer.state);
    const push = mayLackPush && answer.kind !== 'message' && (await this.#arrangePush(answer.taskId, ended));
    const last = push
      ? {
          ...newArrival(this.agent.name, 'inbox', { kind: 'watch', taskId: answer.taskId, push, terms: {} }),
          awaited: true,
        }
      : arrival;
    if (push) await this.runtime.intake.submit(last);
    await pollFor(async () => (await store.subjects.hasApplied(last)) || undefined, RECORD_WAIT_MS);
  }

  /** Undefined if the config that went with the message is in force. Some agents drop it without a word. */
  async #arrangePush(taskId: string, ended: boolean): Promise<PushSetup | undefined> {
    const webhook = this.#webhook;
    if (!webhook) return NO_PUSH_CAPABILITY;
    if (ended) return this.#refusal === undefined ? undefined : { mode: 'polling', reason: this.#refusal };

    const signal = AbortSignal.timeout(Math.min(REGISTER_TIMEOUT_MS, this.runtime.settings.agentTimeoutMs));
    const client = await AgentClient.open(this.runtime, this.agent, signal);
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
