import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { StoredWebhook } from '../redis/stores/webhooks.js';
import type { Runtime } from '../runtime.js';
import { TIMINGS } from '../scheduling/timings.js';
import { InboxError } from '../support/errors.js';
import type { Body, Incoming } from '../support/http/body.js';
import { badSignature, WrongCredentials } from './verify.js';

/** The application's own check of a push. */
export class VerifyHook {
  /** By webhook, whether the function has refused a forged push lately. */
  readonly #probes = new LRUCache<string, Promise<boolean>>({
    max: 10_000,
    ttl: TIMINGS.ingest.hookCheckedMs,
  });

  constructor(
    private readonly verify: NonNullable<Runtime['verify']>,
    private readonly report: (error: unknown) => void,
  ) {}

  /**
   * A function that is written for one vendor usually passes every other's pushes. For a webhook with no token, that
   * would let anyone in. So it is first shown a push with no signature, which it must refuse or throw on.
   */
  #refusesForgery({ agent, id }: StoredWebhook): Promise<boolean> {
    const probe = async (): Promise<boolean> => {
      const body = Buffer.from(
        JSON.stringify({ task: { id: randomUUID(), status: { state: 'TASK_STATE_WORKING' } } }),
      );
      return !(await this.verify({
        agent,
        webhookId: id,
        headers: { 'content-type': 'application/json' },
        body,
      }));
    };
    const refuses = this.#probes.get(id) ?? probe().catch(() => true);
    if (!this.#probes.has(id)) this.#probes.set(id, refuses);
    return refuses;
  }

  /** Throws unless the push passes. */
  async check({ headers }: Incoming, body: Body, webhook: StoredWebhook): Promise<void> {
    if (webhook.verifyBy === 'hook' && !(await this.#refusesForgery(webhook)))
      throw new WrongCredentials(
        "The webhook is verified by hook, but the application's verify function passes a push with no signature",
      );
    let passed: boolean;
    try {
      passed = await this.verify({ agent: webhook.agent, webhookId: webhook.id, headers, body: body.sent });
    } catch (error) {
      this.report(error);
      throw new InboxError('keys_unavailable', "The application's verify function failed");
    }
    if (!passed) throw badSignature("The application's verify function refused the push", body);
  }
}
