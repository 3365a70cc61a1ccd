import { CallbackError } from '../delivery/callback-error.js';
import type { AttemptContext } from '../delivery/recipient.js';
import { lazily } from '../support/async.js';
import { Outbound, retryAfterMs } from '../support/http/outbound.js';
import { lowerCased } from '../support/objects.js';
import { messageOf } from '../support/text.js';
import { callbackBody } from '../tasks/callback-body.js';
import type { InboxEvent } from '../tasks/events.js';
import type { CallbackSecrets } from './http-subscribers.js';

const loadSigner = lazily(() => import('standardwebhooks'));

/** Posts an event, signed per Standard Webhooks with each valid secret. Throws on anything but 2xx; a redirect is not followed. */
export async function postEvent(
  outbound: Outbound,
  url: string,
  secrets: CallbackSecrets,
  event: InboxEvent,
  { signal, traceparent }: AttemptContext,
): Promise<void> {
  const { Webhook } = await loadSigner();
  const body = JSON.stringify(callbackBody(event));
  const now = new Date();
  const signatures = [secrets, ...secrets.earlier].map(({ secret }) =>
    new Webhook(secret).sign(event.id, now, body),
  );
  const headers = {
    ...(traceparent && { traceparent }),
    ...lowerCased(secrets.headers),
    'content-type': 'application/json',
    'webhook-id': event.id,
    'webhook-timestamp': String(Math.floor(now.getTime() / 1000)),
    'webhook-signature': signatures.join(' '),
  };
  const response = await outbound
    .request(new URL(url), { method: 'POST', headers, body, signal })
    .catch((error: unknown) => {
      throw new CallbackError(`The callback cannot be reached: ${messageOf(error)}`);
    });
  // The status is all that counts, so a body that is slow or breaks off is not waited for.
  response.discard().catch(() => undefined);
  if (response.status >= 200 && response.status < 300) return;
  throw new CallbackError(
    `The callback answered ${response.status}`,
    response.status,
    retryAfterMs(response.header('retry-after')),
  );
}
