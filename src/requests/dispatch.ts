import { randomUUID } from 'node:crypto';
import pTimeout from 'p-timeout';
import { accessOf, storeAccess, type Access } from '../agents/credentials.js';
import type { WebhookCredentials } from '../agents/types.js';
import { AgentClient, type Outgoing } from '../client/client.js';
import { CallError } from '../client/errors.js';
import { isRetryableConflict } from '../client/quirks.js';
import { errorFields } from '../config/logger.js';
import { followAnswer } from '../recovery/stream-reader.js';
import { unavailable } from '../redis/connection/faults.js';
import { isPassing, throughOutage } from '../redis/connection/outage.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import { keyOf } from '../redis/stores/requests.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import { compact } from '../support/objects.js';
import { messageOf } from '../support/text.js';
import { traced } from '../support/tracing.js';
import { requestSubject, taskSubject, type StoredRequest } from '../tasks/arrival.js';
import type { RequestRecord } from '../tasks/records.js';
import { recordAnswer, requireUsableIds, warnOf, type Sent } from './answer.js';
import { webhookToOffer, whyNoWebhook, whyNoWebhookNow } from './following.js';
import { isReplicated, note, noteUnanswered, tellTask } from './ledger.js';
import { negotiate } from './negotiate.js';
import { noteQueuedFailure } from './queue-breaker.js';
import { hasUnusableAnswer } from './rules.js';
import { noteBlocking, sendModesFor } from './send-modes.js';

/** The call's timeout runs in real time, which the clock may outrun. */
export function senderDueAt({ store, settings }: Runtime): number {
  return store.db.now() + settings.agentTimeoutMs * store.db.clock.pace.speed + TIMINGS.sends.graceMs;
}

/** Where a request's credentials are kept: a reply's with its task, and a new message's with itself. */
export const accessSubject = ({ agent, taskId, messageId }: RequestRecord): string =>
  taskId === undefined ? requestSubject(agent, messageId) : taskSubject(agent, taskId);

export function spanAttributes({
  agent,
  messageId,
  taskId,
}: RequestRecord): Record<string, string | undefined> {
  return { 'a2a.agent': agent, 'a2a.message_id': messageId, 'a2a.task_id': taskId };
}

/** One try at a request that has been stored as pending: the call, and the recording of what came of it. */
export class Dispatch {
  #record: RequestRecord;
  #webhook: WebhookCredentials | undefined;
  /** The agent's answer, once it is stored. */
  #answered: Sent | undefined;
  /** Some of the present try has been written to a connection. */
  #hasLeft = false;
  readonly #call = new AbortController();

  constructor(
    private readonly runtime: Runtime,
    private readonly agent: StoredAgent,
    private readonly request: StoredRequest,
    private readonly message: Outgoing,
  ) {
    this.#record = request.record;
  }

  /** Resolves to the request as it then stands. A direct call that outlasts its caller's wait stays open. */
  async run(): Promise<RequestRecord> {
    const { settings, store, leases, running } = this.runtime;
    const { agentTimeoutMs, answerTimeoutMs } = settings;
    const limit = setTimeout(() => this.#call.abort(), Math.max(answerTimeoutMs, agentTimeoutMs));
    // Nobody waits for a queued request, so it stays pending for as long as its call is open.
    const { queued, dueAt = 0 } = this.request;
    const { registry: slot } = store.db;
    const lease = queued && leases.hold({ slot, key: slot.requestsDue() }, keyOf(this.#record), dueAt);
    const finished = this.#attempt().finally(() => lease?.end());
    // A streamed answer is read on after its caller has the task. Each event gives it the full time again.
    const closed = finished
      .then(() => this.#readOn(() => limit.refresh()))
      .catch(warnOf(this.runtime, this.#record, 'Could not follow the stream of an answer'))
      .finally(() => {
        clearTimeout(limit);
        this.#call.abort();
        running.delete(stopper);
      });
    const stopper = {
      stop: async () => {
        await pTimeout(closed, {
          milliseconds: TIMINGS.process.sendsTimeoutMs,
          fallback: () => this.#call.abort(),
        });
        await closed;
      },
    };
    running.add(stopper);

    const inTime = await pTimeout(finished, { milliseconds: agentTimeoutMs, message: false });
    if (inTime) return inTime;
    if (!this.#hasLeft) this.#call.abort();
    if (!this.#hasLeft || this.request.queued) return finished;
    const message = `The agent did not answer within ${agentTimeoutMs} ms. A later answer still counts.`;
    return this.#fail(new CallError('agent_timeout', 'unknown', message));
  }

  async #readOn(onUpdate: () => void): Promise<void> {
    const { answer: first, rest: updates } = this.#answered ?? {};
    if (!updates || first?.taskId === undefined) return;
    const isNewTask = first.taskId !== this.request.record.taskId;
    const stream = { agent: this.agent.name, taskId: first.taskId, first, updates, isNewTask };
    await followAnswer(this.runtime, stream, onUpdate);
  }

  async #attempt(): Promise<RequestRecord> {
    let sent: Sent;
    try {
      const parent = this.request.terms.traceparent;
      sent = await traced('call', parent, spanAttributes(this.#record), (span) => this.#send(span));
      await requireUsableIds(this.runtime, sent);
    } catch (error) {
      return this.#fail(error);
    }
    try {
      const record = await recordAnswer(this.runtime, sent);
      this.#answered = sent;
      return this.#report(record);
    } catch (thrown) {
      const { taskId, contextId } = sent.answer;
      const text = `The agent accepted the message, but that could not be stored. ${messageOf(thrown)}`;
      const error = { code: 'outcome_unknown', message: text } as const;
      const message = sent.answer.kind === 'message' ? sent.answer.message : undefined;
      return this.#report(compact({ ...this.#record, status: 'unknown', taskId, contextId, message, error }));
    }
  }

  async #send(traceparent: string | undefined): Promise<Sent> {
    const { runtime, agent, request, message } = this;
    const { taskId, messageId } = this.#record;
    const subject = accessSubject(this.#record);
    const head = taskId === undefined ? undefined : await runtime.store.subjects.head(subject);
    const access = await this.#addExtensions(subject, await accessOf(runtime, subject, head));
    const client = await AgentClient.open(runtime, agent, {
      signal: this.#call.signal,
      taskId,
      access,
      traceparent,
      isForSend: true,
    });
    const noWebhook =
      taskId === undefined ? await whyNoWebhookNow(runtime, agent, client) : whyNoWebhook(agent, client);
    // A reply sends no push config: the task keeps the one that it has.
    if (taskId !== undefined) await tellTask(runtime, request);
    else if (noWebhook === undefined)
      this.#webhook = await webhookToOffer(runtime, agent, { id: request.webhookId, messageId, traceparent });
    // If a failover lost the attempt after the message had left, the message would be sent again.
    if (!(await isReplicated(runtime, this.#record, this.#webhook?.id)))
      throw unavailable('the request was undone before it left, by a failover or an erasure');

    const { update, rest, refusal, blocking } = await negotiate(client, message, {
      modes: await sendModesFor(runtime, agent.name, client.card),
      pushConfig: this.#webhook?.pushNotificationConfig,
      rpcId: this.#record.rpcId,
      tryAgain: () => this.#tryAgain(),
      onLeaving: () => void (this.#hasLeft = true),
    });
    // A reply may be refused for the state of its task, which says nothing about the agent.
    if (blocking && taskId === undefined)
      void noteBlocking(runtime, agent.name, blocking === 'refused').catch(
        warnOf(runtime, this.#record, 'Could not store that an agent blocks'),
      );
    return {
      agent,
      client,
      request: { ...request, record: this.#record },
      head,
      access: {
        ...access,
        session: client.session ?? access.session,
        tenant: access.tenant ?? client.route.tenant,
      },
      webhook: this.#webhook,
      whyNoWebhook: noWebhook,
      refusal,
      answer: update,
      rest,
    };
  }

  /** Stores the message's extensions before it leaves, so that the task has them even if only a push tells of it. */
  async #addExtensions(subject: string, access: Access): Promise<Access> {
    const known = access.extensions ?? [];
    const extensions = [...new Set([...known, ...(this.message.extensions ?? [])])];
    if (extensions.length === known.length) return access;
    await storeAccess(this.runtime, subject, { extensions });
    return { ...access, extensions };
  }

  /** Allows another try only if the last one began no work. Resolves to the new try's JSON-RPC id. */
  async #tryAgain(): Promise<string | undefined> {
    if (await this.#wasPushedTo()) return undefined;
    this.#hasLeft = false;
    const [rpcId, nextRpcId] = [this.#record.rpcId, randomUUID()];
    const stored = await note(this.runtime, this.#record, { kind: 'retried', rpcId, nextRpcId });
    if (stored?.record.rpcId !== nextRpcId) return undefined;
    this.#record = stored.record;
    return nextRpcId;
  }

  async #wasPushedTo(): Promise<boolean> {
    const webhook = this.#webhook && (await this.runtime.store.webhooks.get(this.#webhook.id));
    return webhook?.taskId !== undefined;
  }

  async #fail(thrown: unknown): Promise<RequestRecord> {
    const { runtime, request } = this;
    const known: Partial<CallError> = thrown instanceof InboxError ? thrown : {};
    const { code = 'internal', rpcCode, retryAfterMs, outcome, mayPass = isPassing(thrown) } = known;
    if (code === 'internal')
      runtime.log.error({ agent: this.agent.name, ...errorFields(thrown) }, 'Could not send a message');
    const error = compact({ code, message: messageOf(thrown), rpcCode, retryAfterMs });
    // Our own errors come before the call, so only the call can leave the outcome unknown.
    let status = outcome ?? (thrown instanceof InboxError || !this.#hasLeft ? 'failed' : 'unknown');
    // Whatever the agent says, a push shows that it has begun a task. If Redis cannot tell, there may have been one.
    if (this.#hasLeft && !hasUnusableAnswer({ error }) && (await this.#wasPushedTo().catch(() => true)))
      status = 'unknown';

    const store = async (): Promise<StoredRequest | undefined> => {
      const failure = { ...error, outcome: status, mayPass, status: (thrown as Partial<CallError>).status };
      const isKept = request.queued && (await noteQueuedFailure(runtime, request, failure));
      return noteUnanswered(runtime, this.#record, {
        kind: 'unanswered',
        rpcId: this.#record.rpcId,
        status,
        error,
        mayPass,
        isKept,
        isConflict: isRetryableConflict(rpcCode),
      });
    };
    // Nobody waits for a queued request, so it can wait for Redis. If this fails, `overdueRequests` takes it over.
    const storing = request.queued ? throughOutage(store, runtime.closing) : store();
    const stored = await storing.catch(
      warnOf(runtime, this.#record, 'Could not store the outcome of a message'),
    );
    return this.#report(stored?.record ?? { ...this.#record, status, error });
  }

  #report(record: RequestRecord): RequestRecord {
    const { agent, taskId, contextId, messageId, rpcId, status, error } = record;
    const fields = { agent, taskId, contextId, messageId, rpcId, status, code: error?.code };
    this.runtime.metrics.sends.inc({ agent, status });
    this.runtime.log[status === 'answered' ? 'info' : 'warn'](fields, 'Sent a message');
    return record;
  }
}
