import type { JWTPayload } from 'jose';
import { LRUCache } from 'lru-cache';
import { faultReporter } from '../config/logger.js';
import { NoRoomError, SMALL_BYTES } from '../intake/headroom.js';
import { readJson } from '../protocol/json.js';
import { TooManyError } from '../protocol/limits.js';
import type { Update } from '../protocol/model.js';
import { parseUpdate } from '../protocol/parse.js';
import { unavailable } from '../redis/connection/faults.js';
import { TooLargeForRedisError } from '../redis/connection/size-limit.js';
import type { StoredAgent } from '../redis/stores/agents.js';
import type { StoredWebhook } from '../redis/stores/webhooks.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import { BodyReader, type Body, type Incoming } from '../support/http/body.js';
import { asInboxError } from '../support/http/problem.js';
import { RateLimit } from '../support/rate-limit.js';
import { isSameTrace, traced, validTraceparent } from '../support/tracing.js';
import { newArrival, taskNotice, taskSubject, type Arrival, type Gap } from '../tasks/arrival.js';
import { VerifyHook } from './hook.js';
import { Rejections } from './rejections.js';
import { pushIdOf, verifyBodyHash, verifyCredentials, verifyTaskClaim, WrongCredentials } from './verify.js';

const MAX_RATE_LIMITS = 50_000;

/** `p-timeout` would capture a stack for each push, which costs a tenth of what ingest does. */
function inTime<T>(work: Promise<T>, ms: number = TIMINGS.ingest.answerTimeoutMs): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(unavailable('it did not answer in time')), ms);
    work.then(resolve, reject).then(() => clearTimeout(timer), reject);
  });
}

/** Keeps a push in its task's trace, even if the agent starts a new trace for each push. */
function parentOf({ headers }: Incoming, { traceparent: ours }: StoredWebhook): string | undefined {
  const theirs = validTraceparent(headers.traceparent);
  return ours === undefined || (theirs !== undefined && isSameTrace(theirs, ours)) ? theirs : ours;
}

/** What a task is told of a push that was too large. */
function gapFor(error: InboxError, maxBodyBytes: number): Gap {
  const refused = { code: error.code, message: `A push was refused. ${error.message}` };
  if (error instanceof NoRoomError || error instanceof TooManyError)
    return { ...refused, minBytes: SMALL_BYTES };
  if (error instanceof TooLargeForRedisError) return { ...refused, minBytes: error.bytes };
  const message = `A push was larger than ${maxBodyBytes} bytes (INBOX_MAX_BODY_BYTES)`;
  return { code: error.code, message, minBytes: maxBodyBytes };
}

/** Takes a push from its socket to the queue: verify, read, parse, bind, enqueue. */
export class Receiver {
  readonly #bodies: BodyReader;
  readonly #rateLimits = new LRUCache<string, RateLimit>({
    max: MAX_RATE_LIMITS,
    memoMethod: () => new RateLimit(),
  });
  readonly #rejections: Rejections;
  readonly #hook: VerifyHook | undefined;
  /** By agent, so that a proof is stored once in a while and not with each push. */
  readonly #proofs = new LRUCache<string, string>({ max: 10_000, ttl: 5000 });
  readonly #report: (error: unknown) => void;

  constructor(private readonly runtime: Runtime) {
    this.#bodies = new BodyReader(runtime.settings.maxBodyBytes, 'invalid_notification');
    this.#rejections = new Rejections(runtime);
    this.#report = faultReporter(runtime.log, 'Could not take a push');
    this.#hook = runtime.verify && new VerifyHook(runtime.verify, this.#report);
    runtime.running.add(this.#rejections);
  }

  /** Resolves to the receipt id, once Redis and its replicas have the push. */
  async receive(webhookId: string, request: Incoming): Promise<string> {
    let known: StoredWebhook | undefined;
    let verified = false;
    let bytes: Buffer | undefined;
    try {
      const { webhook, agent } = this.#peekWebhook(webhookId) ?? (await this.findWebhook(webhookId));
      known = webhook;
      const claims = await this.#verifySender(request, webhook, agent);
      const admit = (): void => {
        verified = true;
        this.#spendRateLimit(webhook.id);
      };
      // Where only the body's signature proves the sender, anyone could otherwise spend the limit or leave a gap.
      if (webhook.verifyBy !== 'hook') admit();
      const attributes = { 'a2a.agent': webhook.agent, 'a2a.webhook_id': webhook.id };
      return await traced('receive', parentOf(request, webhook), attributes, (traceparent) =>
        this.#bodies.read(request, async (body) => {
          bytes = body.bytes;
          if (claims) verifyBodyHash(claims, body);
          if (this.#hook) await this.#hook.check(request, body, webhook);
          if (!verified) admit();
          return this.#accept(request, body, webhook, claims, traceparent);
        }),
      );
    } catch (thrown) {
      const error = asInboxError(thrown, this.#report);
      const isGenuine = verified && error.code !== 'unauthorized';
      this.#rejections.add(error, known, isGenuine);
      if (known && isGenuine) await inTime(this.#noteGap(known, error)).catch(this.#report);
      if (known && (isGenuine || error.code === 'keys_unavailable'))
        this.#rejections.missed.add(known, error, bytes);
      throw error;
    }
  }

  /** Tells a task that a push was too large. It comes before our answer, so the agent's next push cannot overtake it. */
  async #noteGap({ id, scope }: StoredWebhook, error: InboxError): Promise<void> {
    const { store, intake, settings } = this.runtime;
    // A Redis that is only full for now may take the push when it comes again.
    const isForGood = error instanceof NoRoomError ? error.lasting : error.code === 'too_large';
    if (!isForGood || scope !== 'task') return;
    const gap = gapFor(error, settings.maxBodyBytes);
    // A webhook that has no task yet keeps the gap for the push that binds it.
    const webhook = await store.webhooks.update(id, (current) =>
      current && current.taskId === undefined ? { next: { ...current, gap } } : undefined,
    );
    if (webhook?.taskId === undefined) return;
    await intake.submit({ ...taskNotice(taskSubject(webhook.agent, webhook.taskId), 'missed'), gap });
  }

  /** Undefined unless both are in the cache, as they are for most pushes. */
  #peekWebhook(webhookId: string): { webhook: StoredWebhook; agent: StoredAgent } | undefined {
    const { webhooks, agents } = this.runtime.store;
    const webhook = webhooks.peek(webhookId);
    const agent = webhook && agents.peek(webhook.agent);
    return webhook && agent && { webhook, agent };
  }

  async findWebhook(webhookId: string): Promise<{ webhook: StoredWebhook; agent: StoredAgent }> {
    const { webhooks, agents } = this.runtime.store;
    if (!/^wh_[\da-f]{24}$/.test(webhookId)) throw new WrongCredentials('The path has no webhook id');
    const webhook = await inTime(webhooks.cached(webhookId));
    const agent = webhook && (await inTime(agents.cached(webhook.agent)));
    if (webhook && agent) return { webhook, agent };
    const owner = await inTime(webhooks.agentOfRevoked(webhookId));
    throw owner === undefined
      ? new WrongCredentials('There is no such webhook; it may have gone with its task or its agent')
      : new WrongCredentials('The webhook has been revoked', { id: webhookId, agent: owner });
  }

  /** A token that was made a moment ago can get here before the news of it has reached our cache. */
  #verifySender(
    { headers }: Incoming,
    cached: StoredWebhook,
    { jwt }: StoredAgent,
  ): Promise<JWTPayload | undefined> | undefined {
    try {
      return verifyCredentials(this.runtime, headers, cached, jwt);
    } catch (error) {
      if (!(error instanceof WrongCredentials)) throw error;
      return inTime(this.runtime.store.webhooks.get(cached.id)).then((current) => {
        if (!current) throw error;
        return verifyCredentials(this.runtime, headers, current, jwt);
      });
    }
  }

  #spendRateLimit(webhookId: string): void {
    const { rateLimit } = this.runtime.settings;
    if (rateLimit === 0) return;
    if (this.#rateLimits.memo(webhookId).take(rateLimit)) return;
    throw new InboxError(
      'rate_limited',
      `This webhook is over its limit of ${rateLimit} pushes a second (INBOX_RATE_LIMIT)`,
    );
  }

  async #accept(
    request: Incoming,
    body: Body,
    webhook: StoredWebhook,
    claims: JWTPayload | undefined,
    traceparent: string | undefined,
  ): Promise<string> {
    const update = parseUpdate(readJson(body.bytes, 'invalid_notification'));
    if (claims) verifyTaskClaim(claims, update);

    const arrival = newArrival(webhook.agent, 'push', update);
    arrival.webhookId = webhook.id;
    arrival.messageId = webhook.messageId;
    arrival.pushId = pushIdOf(request.headers, claims);
    arrival.traceparent = traceparent;
    // Copy the terms, since the webhook may be revoked before the push is applied.
    arrival.terms = webhook.terms;
    const bytes = body.bytes.length + (webhook.terms ? JSON.stringify(webhook.terms).length : 0);
    const deadlineMs = Math.max(
      TIMINGS.ingest.answerTimeoutMs,
      this.runtime.settings.replicaWaitMs + TIMINGS.ingest.writeTimeoutMs,
    );
    await inTime(this.#enqueue(arrival, update, webhook, bytes), deadlineMs);
    this.#notePushReached(webhook);
    return arrival.id;
  }

  /** From now on, the agent's tasks can rely on pushes to this address. */
  #notePushReached({ agent, publicUrl }: StoredWebhook): void {
    if (publicUrl === undefined || this.#proofs.get(agent) === publicUrl) return;
    this.#proofs.set(agent, publicUrl);
    this.runtime.store.agents.notePushReached(agent, publicUrl).catch(this.#report);
  }

  async #enqueue(arrival: Arrival, update: Update, webhook: StoredWebhook, bytes: number): Promise<void> {
    if (webhook.scope === 'task') arrival.quarantine = await this.#claimTask(webhook, update, arrival);
    await this.runtime.intake.submit(arrival, { bytes });
    this.runtime.heartbeat.expectWorker();
    // A message that names no task binds no webhook, but it does break the silence.
    if (webhook.overdueAt !== undefined && update.taskId === undefined)
      await this.runtime.store.webhooks.clearDeadline(webhook.id);
  }

  /** Binds a task-scoped webhook on its first push. Resolves to the reason for quarantine, if the push is about another task. */
  async #claimTask(
    webhook: StoredWebhook,
    { taskId, contextId }: Update,
    arrival: Arrival,
  ): Promise<string | undefined> {
    if (taskId === undefined) {
      const foreign =
        webhook.contextId !== undefined && contextId !== undefined && contextId !== webhook.contextId;
      return foreign ? "its contextId is not that of the webhook's task" : undefined;
    }
    const bound =
      webhook.taskId === undefined
        ? await this.runtime.store.webhooks.bind(webhook.id, taskId, contextId)
        : webhook;
    if (!bound) throw new WrongCredentials('The webhook has been revoked');
    if (webhook.taskId === undefined) arrival.gap = bound.gap;
    if (bound.taskId === taskId) return undefined;
    return bound.taskId === undefined
      ? 'another webhook holds this task'
      : 'its webhook is bound to another task';
  }
}
