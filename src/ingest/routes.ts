import { faultReporter } from '../config/logger.js';
import type { Runtime } from '../runtime.js';
import { InboxError } from '../support/errors.js';
import type { Incoming } from '../support/http/body.js';
import { asInboxError, problemAnswer, type Answer } from '../support/http/problem.js';
import { Receiver } from './receiver.js';

const MAX_CHALLENGE_LENGTH = 2048;
const JSON_HEADERS = { 'content-type': 'application/json' };
const ROUTE = /^([^?]*)\/webhooks\/([^/?]+)\/?(?:\?(.*))?$/i;

/** The two routes that agents call, apart from any server. */
export class WebhookRoutes {
  readonly #receiver: Receiver;
  readonly #report: (error: unknown) => void;

  constructor(private readonly runtime: Runtime) {
    this.#receiver = new Receiver(runtime);
    this.#report = faultReporter(runtime.log, 'Could not answer a challenge');
  }

  /** Undefined if the request is for neither route. With `anyPrefix`, the path may begin with anything. Never rejects. */
  answer(method: string, url: string, request: Incoming, anyPrefix: boolean): Promise<Answer> | undefined {
    const [, prefix, id, query] = ROUTE.exec(url) ?? [];
    if (id === undefined || (prefix !== '' && !anyPrefix) || !/^(POST|GET|HEAD)$/.test(method))
      return undefined;
    return method === 'POST' ? this.#push(id, request) : this.#challenge(id, query).catch(this.#refuse);
  }

  readonly #refuse = (error: unknown): Answer => problemAnswer(asInboxError(error, this.#report));

  #push(id: string, request: Incoming): Promise<Answer> {
    const startedAt = performance.now();
    const accept = (receiptId: string): Answer => {
      this.runtime.metrics.ackSeconds.observe((performance.now() - startedAt) / 1000);
      return { status: 202, headers: JSON_HEADERS, body: JSON.stringify({ receiptId }) };
    };
    return this.#receiver.receive(id, request).then(accept, this.#refuse);
  }

  async #challenge(id: string, query: string | undefined): Promise<Answer> {
    await this.#receiver.findWebhook(id);
    const token = new URLSearchParams(query).get('validationToken');
    if (!token || token.length > MAX_CHALLENGE_LENGTH) {
      throw new InboxError(
        'invalid_input',
        `validationToken: must be 1 to ${MAX_CHALLENGE_LENGTH} characters. To push a notification, use POST.`,
      );
    }
    const headers = { 'content-type': 'text/plain; charset=utf-8', 'x-content-type-options': 'nosniff' };
    return { status: 200, headers, body: token };
  }
}
