import { Webhook } from 'standardwebhooks';
import { Outbound, retryAfterMs } from '../support/http/outbound.js';
import { messageOf } from '../support/text.js';
import type { InboxEvent } from '../tasks/events.js';

export const CALLBACK_TIMEOUT_MS = 15_000;

/** Posts an event, signed per Standard Webhooks. Throws on anything but 2xx; a redirect is not followed. */
export async function postEvent(
  outbound: Outbound,
  url: string,
  secret: string,
  event: InboxEvent,
  signal: AbortSignal,
): Promise<void> {
  const body = JSON.stringify(event);
  const now = new Date();
  const headers = {
    'content-type': 'application/json',
    'webhook-id': event.id,
    'webhook-timestamp': String(Math.floor(now.getTime() / 1000)),
    'webhook-signature': new Webhook(secret).sign(event.id, now, body),
  };
  const response = await outbound
    .request(new URL(url), { method: 'POST', headers, body, signal })
    .catch((error: unknown) => {
      throw new Error(`The callback cannot be reached: ${messageOf(error)}`);
    });
  // The status is all that counts, so a body that is slow or breaks off is not waited for.
  response.discard().catch(() => undefined);
  if (response.status >= 200 && response.status < 300) return;
  const error = new Error(`The callback answered ${response.status}`);
  throw Object.assign(error, { retryAfterMs: retryAfterMs(response.header('retry-after')) });
}
