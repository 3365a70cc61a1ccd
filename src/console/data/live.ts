import { call } from './api.js';
import { Observable } from './observable.js';

/** For what changes without an event: verdicts, deliveries and health. */
const POLL_MS = 4000;
const REST_MS = 750;
const RETRY_MS = 2000;

export const isLive = new Observable(true);

/** Goes up whenever what a page shows may be out of date. */
export const revision = new Observable(0);

export const refresh = (): void => revision.set(revision.value + 1);

export const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** Resolves at the next event, or when the stream ends. */
async function nextEvent(signal: AbortSignal): Promise<void> {
  const { body } = await call('/events?content=false', { signal });
  const reader = (body as NonNullable<typeof body>).pipeThrough(new TextDecoderStream()).getReader();
  isLive.set(true);
  // Covers the time in which no stream was open.
  refresh();
  for (let text = ''; !text.includes('\ndata:');) {
    const { done, value } = await reader.read();
    if (done) return;
    text = text.slice(-10) + value;
  }
  await reader.cancel();
}

/** The stream only says that something has changed. Closing it after each event keeps a busy inbox from flooding the tab. */
async function listen(signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    try {
      await nextEvent(signal);
      refresh();
      await sleep(REST_MS);
    } catch {
      // The header shows that the stream is down.
      if (!signal.aborted) isLive.set(false);
      await sleep(RETRY_MS);
    }
  }
}

/** Keeps pages fresh until the returned function is called. A hidden tab rests, and frees its connection. */
export function watchInbox(hasStream: boolean): () => void {
  let listening: AbortController | undefined;
  const follow = (): void => {
    listening?.abort();
    if (hasStream && !document.hidden) void listen((listening = new AbortController()).signal);
  };
  const timer = setInterval(() => document.hidden || refresh(), POLL_MS);
  document.addEventListener('visibilitychange', follow);
  follow();
  return () => {
    listening?.abort();
    clearInterval(timer);
    document.removeEventListener('visibilitychange', follow);
  };
}
