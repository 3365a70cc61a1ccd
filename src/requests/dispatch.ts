import { randomUUID } from 'node:crypto';
import { accessOf } from '../agents/credentials.js';
import type { WebhookCredentials } from '../agents/types.js';
import { issueWebhook } from '../agents/webhooks.js';
import { AgentClient, type Outgoing } from '../client/client.js';
import { CallError } from '../client/errors.js';
import type { Update } from '../protocol/model.js';
import { isPassing, throughOutage } from '../redis/connection/outage.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import type { Runtime } from '../runtime.js';
import { withDeadline } from '../support/async.js';
import { InboxError } from '../support/errors.js';
import { compact } from '../support/objects.js';
import { messageOf } from '../support/text.js';
import { traced } from '../support/tracing.js';
import { requestSubject, taskSubject, type StoredRequest } from '../tasks/arrival.js';
import type { RequestRecord } from '../tasks/records.js';
import { recordAnswer, requireUsableIds, warnOf, type Sent } from './answer.js';
import { refusesPushConfig, whyNoWebhook } from './following.js';
import { closeGate } from './gate.js';
import { note, noteUnanswered, tellTask } from './ledger.js';
import { hasUnusableAnswer } from './rules.js';

/** A sender that has not reported this long after its time limit is taken for dead. */
const GRACE_MS = 2000;
/** How long a closing process waits for calls whose caller is still waiting. */
const STOP_WAIT_MS = 9000;

export function senderDueAt({ store, settings }: Runtime): number {
  return store.db.now() + settings.agentTimeoutMs + GRACE_MS;
}

/** One try at a request that has been stored as pending: the call, and the recording of what came of it. */
export class Dispatch {
  #record: RequestRecord;
  #webhook: WebhookCredentials | undefined;
  /** Why the agent did not take the push config with the message. */
  #refusal: string | undefined;
  /** Some of the present try has been written to a connection. */
  #hasLeft = false;
  /** Its caller has been told that the outcome is unknown. */
  #isLate = false;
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
    const { settings, running } = this.runtime;
    const { agentTimeoutMs, answerTimeoutMs } = settings;
    const limit = setTimeout(() => this.#call.abort(), Math.max(answerTimeoutMs, agentTimeoutMs));
    const heartbeat = this.request.queued && setInterval(() => void this.#noteAlive(), agentTimeoutMs / 3);
    const finished = this.#attempt().finally(() => {
      clearTimeout(limit);
      clearInterval(heartbeat);
      running.delete(stopper);
    });
    const stopper = {
      stop: async () => {
        await withDeadline<unknown>(finished, this.#isLate ? 0 : STOP_WAIT_MS, () => this.#call.abort());
        await finished;
      },
    };
    running.add(stopper);

    const inTime = await withDeadline<RequestRecord | undefined>(finished, agentTimeoutMs, () => undefined);
    if (inTime) return inTime;
    if (!this.#hasLeft) this.#call.abort();
    if (!this.#hasLeft || this.request.queued) return finished;
    this.#isLate = true;
    return this.#fail(
      new CallError(
        'agent_timeout',
        'unknown',
        `The agent did not answer within ${agentTimeoutMs} ms. A later answer still counts.`,
      ),
    );
  }

  async #noteAlive(): Promise<void> {
    const news = { kind: 'alive', rpcId: this.#record.rpcId, dueAt: senderDueAt(this.runtime) } as const;
    await note(this.runtime, this.#record, news).catch(
      warnOf(this.runtime, this.#record, 'Could not store that a call is still open'),
    );
  }

  async #attempt(): Promise<RequestRecord> {
    let sent: Sent;
    try {
      const { agent, messageId, taskId } = this.#record;
      const attributes = { 'a2a.agent': agent, 'a2a.message_id': messageId, 'a2a.task_id': taskId };
      sent = await traced('call', this.request.terms.traceparent, attributes, (traceparent) =>
        this.#send(traceparent),
      );
      await requireUsableIds(this.runtime, sent);
    } catch (error) {
      return this.#fail(error);
    }
    try {
      return this.#report(await recordAnswer(this.runtime, sent));
    } catch (error) {
      const { taskId, contextId } = sent.answer;
      const message = `The agent accepted the message, but that could not be stored. ${messageOf(error)}`;
      const said = sent.answer.kind === 'message' ? sent.answer.message : undefined;
      return this.#report(
        compact({
          ...this.#record,
          status: 'unknown',
          taskId,
          contextId,
          message: said,
          error: { code: 'outcome_unknown', message },
        }),
      );
    }
  }

  async #send(traceparent: string | undefined): Promise<Sent> {
    const { runtime, agent, request, message } = this;
    const { taskId, messageId } = this.#record;
    const subject =
      taskId === undefined ? requestSubject(agent.name, messageId) : taskSubject(agent.name, taskId);
    const head = taskId === undefined ? undefined : await runtime.store.subjects.head(subject);
    const access = await accessOf(runtime, subject, head);
    const client = await AgentClient.open(runtime, agent, {
      signal: this.#call.signal,
      taskId,
      access,
      traceparent,
    });
    // A reply sends no push config: the task keeps the one that it has.
    if (taskId !== undefined) await tellTask(runtime, request);
    else if (!whyNoWebhook(agent, client))
      this.#webhook = await issueWebhook(runtime, agent, { id: request.webhookId, messageId, traceparent });

    const options = { tryAgain: () => this.#tryAgain(), onLeaving: () => void (this.#hasLeft = true) };
    let answer: Update;
    try {
      answer = await client.send(message, this.#webhook?.pushNotificationConfig, {
        ...options,
        rpcId: this.#record.rpcId,
      });
    } catch (error) {
      const rpcId = this.#webhook && refusesPushConfig(error) && (await this.#tryAgain());
      if (!rpcId) throw error;
      this.#refusal = messageOf(error);
      answer = await client.send(message, undefined, { ...options, rpcId }).catch((second: CallError) => {
        throw second.message === this.#refusal
          ? second
          : second.saying(`${second.message} With a push config: ${this.#refusal}`);
      });
    }
    return {
      agent,
      client,
      request: { ...request, record: this.#record },
      head,
      access: { ...access, session: client.session ?? access.session },
      webhook: this.#webhook,
      refusal: this.#refusal,
      answer,
    };
  }

  /** A further try needs one before it that began nothing. Resolves to its JSON-RPC id. */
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
    const {
      code = 'internal',
      rpcCode,
      retryAfterMs,
      outcome,
      mayPass = isPassing(thrown),
    } = thrown instanceof InboxError ? (thrown as Partial<CallError>) : {};
    const error = compact({ code, message: messageOf(thrown), rpcCode, retryAfterMs });
    // Our own errors come before the call, so only the call can leave the outcome unknown.
    let status = outcome ?? (thrown instanceof InboxError || !this.#hasLeft ? 'failed' : 'unknown');
    // Whatever the agent says, a push shows that it has begun a task. If Redis cannot tell, there may have been one.
    if (this.#hasLeft && !hasUnusableAnswer({ error }) && (await this.#wasPushedTo().catch(() => true)))
      status = 'unknown';

    const store = async (): Promise<StoredRequest | undefined> => {
      const isDown = status === 'unknown' || (mayPass && retryAfterMs === undefined);
      if (request.queued && isDown) await closeGate(runtime, this.agent.name);
      return noteUnanswered(runtime, this.#record, {
        kind: 'unanswered',
        rpcId: this.#record.rpcId,
        status,
        error,
        mayPass,
      });
    };
    // Nobody waits for a queued request, so it can wait for Redis. If this fails, reconcile finds the request overdue.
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
