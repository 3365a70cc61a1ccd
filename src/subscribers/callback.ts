import { Webhook } from 'standardwebhooks';
import { messageOf } from '../support/text.js';
import type { InboxEvent } from '../tasks/events.js';

export const CALLBACK_TIMEOUT_MS = 15_000;

/** `Retry-After` is a number of seconds or a date. */
function retryAfterMs(header: string | null): number | undefined {
  if (header === null) return undefined;
  return /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
}

/** Posts an event, signed per Standard Webhooks. Throws on anything but 2xx; a redirect is not followed. */
export async function postEvent(
  url: string,
  secret: string,
  event: InboxEvent,
  signal: AbortSignal,
): Promise<void> {
  const body = JSON.stringify(event);
  const now = new Date();
  const headers = {
    'content-type': 'application/json',
    'user-agent': 'a2a-inbox',
    'webhook-id': event.id,
    'webhook-timestamp': String(Math.floor(now.getTime() / 1000)),
    'webhook-signature': new Webhook(secret).sign(event.id, now, body),
  };
  const response = await fetch(url, { method: 'POST', headers, body, redirect: 'manual', signal }).catch(
    (error: Error) => {
      throw new Error(`The callback cannot be reached: ${messageOf(error.cause ?? error)}`);
    },
  );
  await response.body?.cancel();
  if (response.ok) return;
  const error = new Error(`The callback answered ${response.status}`);
  throw Object.assign(error, { retryAfterMs: retryAfterMs(response.headers.get('retry-after')) });
}
